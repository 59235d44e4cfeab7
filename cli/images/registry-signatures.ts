import type { ImageSignature } from "../../lib/contracts/types.js";
import { sha256, verified } from "../../lib/digest.js";
import { type Descriptor, encodeDocument, MEDIA_TYPES } from "../../lib/images/documents.js";
import { parseDocument, readDocumentBytes } from "../../lib/images/read-image.js";
import type { RegistryClient } from "../../lib/images/registry-client.js";
import { LONGEST_PAYLOAD_BYTES, SIGNATURES_KEPT } from "../../lib/images/signatures.js";
import { bytesEntry } from "../../lib/images/tar.js";
import { pushBlob } from "../../lib/images/transfer-image.js";

// cosign keeps an image's signatures beside it, in a manifest whose tag follows from the image's digest. Each layer
// of that manifest is a payload, and has the signature in an annotation.

const PAYLOAD_TYPE = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE = "dev.cosignproject.cosign/signature";

const manifestPath = (repository: string, digest: string): string =>
  `./${repository}/manifests/${digest.replace(":", "-")}.sig`;

async function signatureLayers(registry: RegistryClient, repository: string, digest: string): Promise<Descriptor[]> {
  const response = await registry.open("GET", manifestPath(repository, digest), [200, 404]);
  const bytes = await readDocumentBytes(response);
  return response.statusCode === 404 ? [] : (parseDocument(bytes).layers ?? []);
}

/** Returns the newest signatures, whoever made them. */
export async function pullSignatures(
  registry: RegistryClient,
  repository: string,
  digest: string,
): Promise<ImageSignature[]> {
  const layers = (await signatureLayers(registry, repository, digest)).filter(
    ({ mediaType, size }) => mediaType === PAYLOAD_TYPE && size <= LONGEST_PAYLOAD_BYTES,
  );
  const signatures: ImageSignature[] = [];
  for (const layer of layers.slice(-SIGNATURES_KEPT)) {
    const response = await registry.open("GET", `./${repository}/blobs/${layer.digest}`, [200]);
    const payload = String(await readDocumentBytes(verified(response, layer.digest)));
    signatures.push({ payload, signature: layer.annotations?.[SIGNATURE] ?? "" });
  }
  return signatures;
}

/** Adds to the signatures that the registry has. */
export async function pushSignatures(
  registry: RegistryClient,
  repository: string,
  digest: string,
  signatures: ImageSignature[],
): Promise<void> {
  if (signatures.length === 0) return;
  const layers = await signatureLayers(registry, repository, digest);
  const lacking = signatures.filter(
    ({ signature }) => !layers.some((each) => each.annotations?.[SIGNATURE] === signature),
  );
  if (lacking.length === 0) return;
  for (const { payload, signature } of lacking) {
    const bytes = Buffer.from(payload);
    const layer = { mediaType: PAYLOAD_TYPE, digest: `sha256:${sha256(bytes)}`, size: bytes.length };
    await pushBlob(registry, repository, layer.digest, bytesEntry(bytes));
    layers.push({ ...layer, annotations: { [SIGNATURE]: signature } });
  }
  const rootfs = { type: "layers", diff_ids: layers.map((layer) => layer.digest) };
  const config = encodeDocument(MEDIA_TYPES.config, { architecture: "", os: "", config: {}, rootfs });
  await pushBlob(registry, repository, config.descriptor.digest, bytesEntry(config.bytes));
  const type = MEDIA_TYPES.manifest;
  const { bytes } = encodeDocument(type, { schemaVersion: 2, mediaType: type, config: config.descriptor, layers });
  await registry.call("PUT", manifestPath(repository, digest), [201], { content: { ...bytesEntry(bytes), type } });
}
