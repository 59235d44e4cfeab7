import { posix } from "node:path";
import { pipeline } from "node:stream";
import { createGzip } from "node:zlib";
import { badInput, type SlipwayError } from "../../../lib/errors.js";
import { readChunks } from "../../../lib/files.js";
import type { BlobStore } from "../../../lib/images/blob-store.js";
import {
  type Descriptor,
  encodeDocument,
  type ImageConfig,
  type Manifest,
  MEDIA_TYPES,
  NAME_ANNOTATION,
} from "../../../lib/images/documents.js";
import { parseDocument, readDocumentBytes } from "../../../lib/images/read-image.js";
import { parseReference, type Reference } from "../../../lib/images/reference.js";
import type { ContainerImage } from "../../../lib/images/registry-files.js";
import { badArchive, readTar } from "../../../lib/images/tar.js";
import { asArchiveError } from "../store/import-archive.js";

interface ArchivedImage {
  digest: string;
  /** The name is empty if the archive has none. */
  name: string;
}

/** An entry of the manifest.json that `docker save` writes. */
interface DockerImage {
  Config: string;
  RepoTags: string[] | null;
  Layers: string[];
}

// Distribution refuses longer names.
const LONGEST_REPOSITORY = 255;

const readJson = (blobs: BlobStore, digest: string): Promise<Buffer> =>
  readDocumentBytes(readChunks(blobs.pathOf(digest)));

/** Unpacks the archive into `blobs`, and returns the digest of each file by its path. */
async function unpack(archive: AsyncIterable<Uint8Array>, blobs: BlobStore): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  const links = new Map<string, string>();
  await readTar(archive, async ({ header, path, content }) => {
    // `docker save` stores a layer that occurs twice as a link to the first.
    if (header.type === "symlink") links.set(path, posix.join(posix.dirname(path), header.linkname ?? ""));
    if (header.type === "link") links.set(path, posix.normalize(header.linkname ?? ""));
    if (header.type !== "file") return;
    const digest = await blobs.add(content);
    if (path.startsWith("blobs/sha256/") && path !== `blobs/${digest.replace(":", "/")}`)
      throw badArchive(`${path} was altered: its digest is ${digest}`);
    files.set(path, digest);
  });
  for (const [path, target] of links) {
    const digest = files.get(target);
    if (digest) files.set(path, digest);
  }
  return files;
}

/** `docker save` writes layers uncompressed. They are compressed here, so that nodes pull less data. */
async function compressedLayer(blobs: BlobStore, digest: string, diffId: string | undefined): Promise<Descriptor> {
  const describe = async (stored: string, mediaType: string = MEDIA_TYPES.layer): Promise<Descriptor> => ({
    mediaType,
    digest: stored,
    size: await blobs.sizeOf(stored),
  });
  // The pipeline's callback ignores errors, because the reader of its last stream receives them.
  if (digest === diffId)
    return describe(await blobs.add(pipeline(readChunks(blobs.pathOf(digest)), createGzip(), () => undefined)));
  for await (const chunk of readChunks(blobs.pathOf(digest))) {
    const magic = Buffer.from(chunk.subarray(0, 4)).toString("hex");
    if (magic.startsWith("1f8b")) return describe(digest);
    if (magic === "28b52ffd") return describe(digest, MEDIA_TYPES.layer.replace("gzip", "zstd"));
    break;
  }
  throw badArchive(`the layer ${diffId} was altered: its digest is ${digest}`);
}

async function fromDocker(image: DockerImage, files: Map<string, string>, blobs: BlobStore): Promise<ArchivedImage[]> {
  const digestAt = (path: string): string => {
    const digest = files.get(posix.normalize(path));
    if (digest) return digest;
    throw badArchive(`it lacks ${path}`);
  };
  const configDigest = digestAt(image.Config);
  const configBytes = await readJson(blobs, configDigest);
  const diffIds = (JSON.parse(configBytes.toString()) as ImageConfig).rootfs?.diff_ids ?? [];
  const layers: Descriptor[] = [];
  for (const [index, path] of image.Layers.entries())
    layers.push(await compressedLayer(blobs, digestAt(path), diffIds[index]));
  const config = { mediaType: MEDIA_TYPES.config, digest: configDigest, size: configBytes.length };
  const manifest = { schemaVersion: 2, mediaType: MEDIA_TYPES.manifest, config, layers };
  const digest = await blobs.add([encodeDocument(MEDIA_TYPES.manifest, manifest).bytes]);
  return (image.RepoTags?.length ? image.RepoTags : [""]).map((name) => ({ digest, name }));
}

function fromOci({ digest, annotations = {} }: Descriptor): ArchivedImage {
  const refName = annotations[NAME_ANNOTATION] ?? "";
  // The OCI annotation may hold just a tag, which says nothing of the repository.
  return { digest, name: annotations["io.containerd.image.name"] || (/[:/]/.test(refName) ? refName : "") };
}

async function imagesIn(files: Map<string, string>, blobs: BlobStore): Promise<ArchivedImage[]> {
  const [index, dockerList] = [files.get("index.json"), files.get("manifest.json")];
  const entries = index ? (parseDocument(await readJson(blobs, index)).manifests ?? []) : [];
  // Newer Docker versions write both formats. The OCI one is preferred, since it preserves the image's digest.
  if (entries.length > 0) return entries.map(fromOci);
  if (!dockerList) throw badArchive("it has neither the index.json of an OCI archive nor Docker's manifest.json");
  const images: ArchivedImage[] = [];
  for (const image of JSON.parse((await readJson(blobs, dockerList)).toString()) as DockerImage[])
    images.push(...(await fromDocker(image, files, blobs)));
  if (images.length === 0) throw badArchive("it holds no image");
  return images;
}

/** Adds a manifest and all that it names to the image. An index may name platforms that the archive leaves out. */
async function collect(digest: string, blobs: BlobStore, image: ContainerImage): Promise<void> {
  if (image.manifests[digest]) return;
  if (!blobs.has(digest)) throw badArchive(`it lacks the manifest ${digest}`);
  image.manifests[digest] = { file: blobs.pathOf(digest) };
  const { manifests, config, layers = [] }: Manifest = parseDocument(await readJson(blobs, digest));
  const carried = (manifests ?? []).filter((entry) => blobs.has(entry.digest));
  if (carried.length === 0 && !config) throw badArchive(`the manifest ${digest} names no image that the archive holds`);
  for (const entry of carried) await collect(entry.digest, blobs, image);
  for (const blob of config ? [config, ...layers] : []) {
    if (!blobs.has(blob.digest)) throw badArchive(`it lacks the blob ${blob.digest}`);
    if ((await blobs.sizeOf(blob.digest)) !== blob.size)
      throw badArchive(`the blob ${blob.digest} does not have its stated size`);
    image.blobs[blob.digest] = { file: blobs.pathOf(blob.digest) };
  }
}

function referenceOf({ name, digest }: ArchivedImage): Reference {
  const invalid = (message: string): SlipwayError =>
    badInput({ code: "BAD_IMAGE_NAME", message, next: "give a name such as team/shop:v1 after the archive" });
  if (!name) throw invalid(`the archive gives the image ${digest} no name`);
  const reference = parseReference(name);
  if (!reference || reference.repository.length > LONGEST_REPOSITORY)
    throw invalid(`${JSON.stringify(name)} is not a valid image name`);
  if (reference.digest && reference.digest !== digest)
    throw invalid(`the image has the digest ${digest}, and not the one in ${name}`);
  return reference;
}

/**
 * Verifies an OCI or Docker archive, unpacks it into `blobs`, and lists its images. Names lose their registry's
 * address, since the cluster's registry mirrors every other one. `name` replaces the names in the archive.
 */
export async function readArchive(
  archive: AsyncIterable<Uint8Array>,
  name: string,
  blobs: BlobStore,
): Promise<ContainerImage[]> {
  try {
    const found = await imagesIn(await unpack(archive, blobs), blobs);
    if (name && new Set(found.map(({ digest }) => digest)).size > 1) {
      const message = `the archive holds several images, and ${name} can name only one`;
      throw badInput({ code: "BAD_IMAGE_NAME", message, next: "leave the name out, or save one image to an archive" });
    }
    const images = new Map<string, ContainerImage>();
    for (const { digest, name: ownName } of found) {
      const { repository, tag } = referenceOf({ digest, name: name || ownName });
      const key = `${repository}:${tag || digest}`;
      if ((images.get(key)?.digest ?? digest) !== digest)
        throw badArchive(`two of its images would both be named ${key}`);
      const image = { repository, tag, digest, manifests: {}, blobs: {} };
      await collect(digest, blobs, image);
      images.set(key, image);
    }
    return [...images.values()];
  } catch (error) {
    throw asArchiveError(error);
  }
}
