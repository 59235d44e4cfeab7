import type { ImageSignature } from "../contracts/types.js";
import { hexOf, sha256 } from "../digest.js";
import { messageOf, transient } from "../errors.js";
import { type Document, encodeDocument, encodeIndex, NAME_ANNOTATION } from "./documents.js";
import { documentsOf, type ImageSource, layersOf, type ReadImage, readDocumentBytes, readLayer } from "./read-image.js";
import type { Reference } from "./reference.js";
import type { RegistryClient } from "./registry-client.js";
import { bytesEntry, type Entry, type StreamEntry, tarOf } from "./tar.js";

/** Passes a blob's chunks on, and counts them. */
export type Watch = (content: AsyncIterable<Uint8Array>) => AsyncIterable<Uint8Array>;

async function* bodyOf(response: AsyncIterable<Uint8Array>, host: string): AsyncGenerator<Uint8Array> {
  try {
    yield* response;
  } catch (error) {
    const message = `the download from ${host} broke off: ${messageOf(error)}`;
    throw transient({ code: "REGISTRY_ERROR", message, next: "run the same command again" });
  }
}

export async function registrySource(registry: RegistryClient, reference: Reference): Promise<ImageSource> {
  const { repository, tag } = reference;
  const open: ImageSource["open"] = async (name, kind) =>
    bodyOf(await registry.open("GET", `./${repository}/${kind}/${name}`, [200]), registry.base.host);
  const digest = reference.digest || `sha256:${sha256(await readDocumentBytes(await open(tag, "manifests")))}`;
  return { digest, open };
}

export async function pushBlob(
  registry: RegistryClient,
  repository: string,
  digest: string,
  blob: StreamEntry,
): Promise<void> {
  // A registry on object storage redirects to the blobs that it has.
  const { statusCode } = await registry.call("HEAD", `./${repository}/blobs/${digest}`, [200, 302, 307, 404]);
  if (statusCode !== 404) return;
  const { headers } = await registry.call("POST", `./${repository}/blobs/uploads/`, [202]);
  const upload = new URL(headers.location ?? "", registry.base);
  upload.search += `${upload.search ? "&" : ""}digest=${digest}`;
  await registry.call("PUT", upload, [201], { content: { ...blob, type: "application/octet-stream" } });
}

/** A registry refuses an index that names a manifest which it lacks. */
function withCarriedPlatforms({ top, platforms }: ReadImage): Document {
  const all = top.value.manifests ?? [];
  const manifests = all.filter(({ digest }) => platforms.some(({ manifest }) => manifest.descriptor.digest === digest));
  return manifests.length === all.length ? top : encodeDocument(top.descriptor.mediaType, { ...top.value, manifests });
}

/**
 * Uploads only the blobs that the registry lacks, and sets the tag last. An image without a tag is pushed by digest.
 */
export async function pushImage(
  registry: RegistryClient,
  { repository, tag }: Pick<Reference, "repository" | "tag">,
  image: ReadImage,
  watch: Watch = (content) => content,
): Promise<void> {
  const putManifest = (document: Document, name: string): Promise<unknown> =>
    registry.call("PUT", `./${repository}/manifests/${name || document.descriptor.digest}`, [201], {
      content: { ...bytesEntry(document.bytes), type: document.descriptor.mediaType },
    });
  for (const layer of layersOf(image)) {
    const open = (): AsyncIterable<Uint8Array> => watch(readLayer(image.source, layer));
    await pushBlob(registry, repository, layer.digest, { size: layer.size, open });
  }
  for (const { manifest, config } of image.platforms) {
    await pushBlob(registry, repository, config.descriptor.digest, bytesEntry(config.bytes));
    if (image.top.value.manifests) await putManifest(manifest, "");
  }
  await putManifest(withCarriedPlatforms(image), tag);
}

/** Other tools ignore this file of an archive. A second entry in index.json would make them ask which image is meant. */
export const SIGNATURES_FILE = "signatures.json";

/** Returns an OCI archive of the image without the layers in `omitted`. `sizeBytes` counts only the layers. */
export function writeArchive(
  name: string,
  image: ReadImage,
  omitted: ReadonlySet<string>,
  signatures: ImageSignature[] = [],
): { content: AsyncIterable<Uint8Array>; sizeBytes: number } {
  const index = encodeIndex([{ ...image.top.descriptor, annotations: { [NAME_ANNOTATION]: name } }]);
  const entries: Record<string, Entry | StreamEntry> = {
    "oci-layout": { text: JSON.stringify({ imageLayoutVersion: "1.0.0" }) },
    "index.json": { text: index.bytes.toString() },
    ...(signatures.length > 0 && { [SIGNATURES_FILE]: { text: JSON.stringify({ signatures }) } }),
  };
  const pathOf = (digest: string): string => `blobs/sha256/${hexOf(digest)}`;
  for (const { descriptor, bytes } of documentsOf(image)) entries[pathOf(descriptor.digest)] = bytesEntry(bytes);
  const layers = layersOf(image).filter(({ digest }) => !omitted.has(digest));
  for (const layer of layers) {
    entries[pathOf(layer.digest)] = { size: layer.size, open: () => readLayer(image.source, layer) };
  }
  return { content: tarOf(entries), sizeBytes: layers.reduce((sum, { size }) => sum + size, 0) };
}
