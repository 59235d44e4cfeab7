import { DIGEST, verified } from "../digest.js";
import { badInput, type SlipwayError } from "../errors.js";
import { type Descriptor, type Document, type ImageConfig, type Manifest, mediaTypeOf } from "./documents.js";
import { badArchive } from "./tar.js";

/** An image, wherever its blobs are. */
export interface ImageSource {
  /** The digest of the image's index, or of its only manifest. */
  digest: string;
  open(digest: string, kind: "manifests" | "blobs"): Promise<AsyncIterable<Uint8Array>>;
}

export interface PlatformImage {
  manifest: Document;
  config: Document<ImageConfig>;
  layers: Descriptor[];
  architecture: string;
}

export interface ReadImage {
  source: ImageSource;
  top: Document;
  platforms: PlatformImage[];
}

const DOCUMENT_LIMIT_BYTES: number = 8 * 1024 * 1024;

export async function readDocumentBytes(content: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of content) {
    size += chunk.length;
    if (size > DOCUMENT_LIMIT_BYTES) throw badArchive("a manifest or configuration is larger than 8 MiB");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function parseDocument(bytes: Buffer): Manifest {
  let value: Manifest;
  let isSound = false;
  try {
    value = JSON.parse(bytes.toString());
    const named = [...(value.manifests ?? []), ...(value.layers ?? [])];
    isSound = named.every(({ digest, size }) => DIGEST.test(digest) && Number.isSafeInteger(size) && size >= 0);
  } catch {
    throw badArchive("a manifest or configuration is not the JSON that it should be");
  }
  if (!isSound) throw badArchive("a manifest names a blob without a SHA-256 digest and a size");
  return value;
}

async function readDocument<T>(source: ImageSource, digest = "", kind: "manifests" | "blobs"): Promise<Document<T>> {
  if (!DIGEST.test(digest)) throw badArchive("it is not an OCI or Docker image with SHA-256 digests");
  const bytes = await readDocumentBytes(verified(await source.open(digest, kind), digest));
  const value = parseDocument(bytes);
  return { descriptor: { mediaType: mediaTypeOf(value), digest, size: bytes.length }, bytes, value: value as T };
}

/** Reads and verifies everything but the layers. Of an index, it reads only the entries that `choose` returns. */
export async function readImage(
  source: ImageSource,
  choose: (entries: Descriptor[]) => Descriptor[] = (entries) => entries,
): Promise<ReadImage> {
  const top = await readDocument<Manifest>(source, source.digest, "manifests");
  const platforms: PlatformImage[] = [];
  for (const entry of top.value.manifests ? choose(top.value.manifests) : [top.descriptor]) {
    const read = entry === top.descriptor ? top : await readDocument<Manifest>(source, entry.digest, "manifests");
    const manifest = { ...read, descriptor: { ...read.descriptor, platform: entry.platform } };
    const config = await readDocument<ImageConfig>(source, manifest.value.config?.digest, "blobs");
    const architecture = String(config.value.architecture ?? "amd64");
    platforms.push({ manifest, config, layers: manifest.value.layers ?? [], architecture });
  }
  return { source, top, platforms };
}

export function documentsOf({ top, platforms }: ReadImage): Document<unknown>[] {
  return [top, ...platforms.flatMap(({ manifest, config }) => [manifest, config])];
}

/** Returns each layer once, even if several platforms share it. */
export function layersOf({ platforms }: ReadImage): Descriptor[] {
  return [...new Map(platforms.flatMap(({ layers }) => layers).map((layer) => [layer.digest, layer])).values()];
}

export async function* readLayer(
  source: ImageSource,
  { digest }: Pick<Descriptor, "digest">,
): AsyncGenerator<Uint8Array> {
  yield* verified(await source.open(digest, "blobs"), digest);
}

export function oldImage(): SlipwayError {
  return badInput({
    code: "OLD_IMAGE_FORMAT",
    message: "the image is in the format of sealer 0.8 or older, which neither Slipway nor newer sealers read",
    next: "make a base with `slipway image create`, name it in your Kubefile's FROM, and run `slipway image build`",
  });
}

export function refuseOldImage({ platforms }: ReadImage): void {
  if (platforms.some(({ config }) => config.value.kind === "Image")) throw oldImage();
}
