import { Findings } from "../../../lib/clusterfile/report.js";
import { imageContentsCodec } from "../../../lib/contracts/codecs.js";
import type { Image, ImagePlatform, ImageSignature } from "../../../lib/contracts/types.js";
import { badInput, codeOf, messageOf, refused, SlipwayError } from "../../../lib/errors.js";
import { readChunks } from "../../../lib/files.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import type { BlobStore } from "../../../lib/images/blob-store.js";
import { type Descriptor, encodeIndex, isAttestation, NAME_ANNOTATION } from "../../../lib/images/documents.js";
import { readExtension } from "../../../lib/images/extension.js";
import { EXTENSION_ANNOTATION } from "../../../lib/images/labels.js";
import {
  type ImageSource,
  layersOf,
  oldImage,
  parseDocument,
  type ReadImage,
  readDocumentBytes,
  readImage,
  refuseOldImage,
} from "../../../lib/images/read-image.js";
import { checkImageName } from "../../../lib/images/reference.js";
import { SIGNATURES_KEPT } from "../../../lib/images/signatures.js";
import { badArchive, readTar } from "../../../lib/images/tar.js";
import { SIGNATURES_FILE } from "../../../lib/images/transfer-image.js";
import { type Trust, whyUntrusted } from "../../../lib/images/trust.js";
import { indexLayers } from "./index-layers.js";

export function storedSource(blobs: BlobStore, digest: string): ImageSource {
  return {
    digest,
    async open(blob): Promise<AsyncIterable<Uint8Array>> {
      if (!blobs.has(blob)) throw badArchive(`the blob ${blob} is missing`);
      return readChunks(blobs.pathOf(blob));
    },
  };
}

interface Unpacked {
  digest: string;
  /** The name is empty if the archive has none. */
  name: string;
  signatures?: ImageSignature[];
}

function parseSignatures(bytes: Buffer | undefined): ImageSignature[] {
  try {
    const { signatures } = JSON.parse(bytes?.toString() ?? '{"signatures": []}');
    if (Array.isArray(signatures) && signatures.length <= SIGNATURES_KEPT) return signatures;
  } catch {
    // The error below names the file.
  }
  throw badArchive(`its ${SIGNATURES_FILE} is not a list of at most ${SIGNATURES_KEPT} signatures`);
}

/** sealer saves each platform as an archive of its own, and no index. */
async function joinPlatforms(parts: Unpacked[], blobs: BlobStore): Promise<string> {
  const entries: Descriptor[] = [];
  for (const { digest } of parts) {
    for (const { manifest, architecture } of (await readImage(storedSource(blobs, digest))).platforms) {
      entries.push({ ...manifest.descriptor, platform: { architecture, os: "linux" } });
    }
  }
  entries.sort((a, b) => (String(a.platform?.architecture) < String(b.platform?.architecture) ? -1 : 1));
  return blobs.add([encodeIndex(entries).bytes]);
}

const dockerFormat = (): SlipwayError =>
  badArchive("it is in Docker's format, which drops an image's apps").amended(() => ({
    message: "the archive is in Docker's format, which drops an image's apps",
    next: "save it again with `sealer save --format oci-archive`",
  }));

/** Unpacks an OCI archive, or sealer's archive of several platforms, into `blobs`, and verifies each blob. */
async function unpackArchive(archive: AsyncIterable<Uint8Array>, blobs: BlobStore, nested = false): Promise<Unpacked> {
  const documents = new Map<string, Buffer>();
  const parts: Unpacked[] = [];
  await readTar(archive, async ({ header, path, content }) => {
    if (header.type !== "file") return;
    if (["index.json", "manifest.json", "Metadata", SIGNATURES_FILE].includes(path))
      documents.set(path, await readDocumentBytes(content));
    else if (!nested && /^[^/]+\.tar$/.test(path)) parts.push(await unpackArchive(content, blobs, true));
    else if (path.startsWith("blobs/sha256/")) {
      const [expected, actual] = [path.replace("blobs/sha256/", "sha256:"), await blobs.add(content)];
      if (expected !== actual) throw badArchive(`the blob ${expected} was altered: its digest is ${actual}`);
    }
  });
  const [index, metadata] = [documents.get("index.json"), documents.get("Metadata")?.toString().trim()];
  if (metadata?.startsWith("{")) throw oldImage();
  if (metadata !== undefined && parts.some(({ digest }) => !digest)) throw badArchive("a platform has no index.json");
  if (metadata !== undefined && parts.length > 0) return { digest: await joinPlatforms(parts, blobs), name: metadata };
  // Docker's format has each layer as a tar file of its own, which is no archive of a platform.
  if (!index && nested) return { digest: "", name: "" };
  if (!index && documents.has("manifest.json")) throw dockerFormat();
  if (!index) throw badArchive("it has no index.json");
  const [top, ...others] = parseDocument(index).manifests ?? [];
  if (!top || others.length > 0) throw badArchive("it must hold exactly one image");
  const { annotations = {} } = top;
  const name = annotations["io.containerd.image.name"] || annotations[NAME_ANNOTATION] || "";
  return { digest: top.digest, name, signatures: parseSignatures(documents.get(SIGNATURES_FILE)) };
}

/** Takes a layer from an image that is already in the store. Returns false if no image has the layer. */
type Borrow = (digest: string) => Promise<boolean>;

async function completeLayers(image: ReadImage, blobs: BlobStore, borrow: Borrow): Promise<void> {
  for (const { digest, size } of layersOf(image)) {
    if (!blobs.has(digest) && !(await borrow(digest))) {
      throw badInput({
        code: "LAYER_MISSING",
        message: `the layer ${digest} is neither in the archive nor in the store`,
        next: "if it was saved with --since, load that older image first; otherwise save it again",
      });
    }
    if ((await blobs.sizeOf(digest)) !== size) throw badArchive(`the layer ${digest} does not have its stated size`);
  }
}

async function indexPlatforms(image: ReadImage, blobs: BlobStore): Promise<ImagePlatform[]> {
  const platforms: ImagePlatform[] = [];
  for (const { manifest, config, layers, architecture } of image.platforms) {
    if (isAttestation(manifest.descriptor)) continue;
    platforms.push({
      architecture,
      labels: config.value.config?.Labels ?? {},
      extension: manifest.value.annotations?.[EXTENSION_ANNOTATION] ?? "",
      ...(await indexLayers(blobs, layers)),
    });
  }
  if (platforms.length === 0) throw badArchive("its index names no platform");
  return platforms;
}

function summarise(name: string, digest: string, platforms: ImagePlatform[]): Image {
  const layers = [...new Map(platforms.flatMap((each) => each.layers).map((layer) => [layer.digest, layer])).values()];
  // Errors in the extension are ignored here, and reported when the image is used.
  const extension = readExtension(platforms[0]?.extension ?? "", new Findings());
  return {
    name,
    digest,
    sizeBytes: layers.reduce((sum, layer) => sum + layer.sizeBytes, 0),
    architectures: platforms.map(({ architecture }) => architecture),
    labels: platforms[0]?.labels ?? {},
    type: extension?.type ?? "",
    apps: [...(extension?.apps.keys() ?? [])],
    containerImages: [...new Set(platforms.flatMap(({ containerImages }) => Object.keys(containerImages)))].sort(),
    layers,
  };
}

/** Verifies an archive and unpacks it into `blobs`, which the caller keeps only if this succeeds. */
export async function importArchive(
  archive: AsyncIterable<Uint8Array>,
  givenName: string,
  blobs: BlobStore,
  borrow: Borrow,
  trust: Trust = [],
): Promise<{ image: Image; contentsDigest: string; signatures: ImageSignature[] }> {
  try {
    if (givenName) checkImageName(givenName);
    const { digest, name, signatures = [] } = await unpackArchive(archive, blobs);
    const read = await readImage(storedSource(blobs, digest));
    refuseOldImage(read);
    if (!givenName) checkImageName(name, "give a name such as kubernetes:v1.34.3 with --name");
    // This comes before any layer is unpacked.
    const fault = whyUntrusted(trust, { name: givenName || name, digest }, signatures);
    if (fault) throw refused(fault);
    await completeLayers(read, blobs, borrow);
    const platforms = await indexPlatforms(read, blobs);
    return {
      signatures,
      image: summarise(givenName || name, digest, platforms),
      contentsDigest: await blobs.add([imageContentsCodec.encode({ version: FORMAT_VERSION, platforms })]),
    };
  } catch (error) {
    throw asArchiveError(error);
  }
}

/** Blames the archive for an unexplained error while it is read, unless the error is one of this machine's disk. */
export function asArchiveError(error: unknown): unknown {
  const isDiskError = /^E(NOSPC|DQUOT|ACCES|ROFS|IO)$/.test(String(codeOf(error)));
  return error instanceof SlipwayError || isDiskError ? error : badArchive(messageOf(error));
}
