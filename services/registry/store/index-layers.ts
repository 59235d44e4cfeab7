import { open } from "node:fs/promises";
import { posix } from "node:path";
import type { ImageFile, ImageLayer, ImagePlatform } from "../../../lib/contracts/types.js";
import { readChunks } from "../../../lib/files.js";
import type { BlobStore } from "../../../lib/images/blob-store.js";
import { isUnder } from "../../../lib/images/file-tree.js";
import { OPAQUE, WHITEOUT } from "../../../lib/images/layer.js";
import { readDocumentBytes } from "../../../lib/images/read-image.js";
import { MANIFEST_LINK_PATH, REGISTRY_FOLDER } from "../../../lib/images/registry-files.js";
import { badArchive, innerPath, readTar, type TarEntry } from "../../../lib/images/tar.js";

/** The state of the rootfs after the layers that have been read so far. */
interface Seen {
  files: Map<string, ImageFile>;
  links: Set<string>;
  containerImages: Map<string, string>;
  /** Each manifest of a container image, as <repository>@<digest>. */
  manifests: Set<string>;
}

const SMALL_FILE_BYTES: number = 4 * 1024 * 1024;

async function isGzip(path: string): Promise<boolean> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(4), 0, 4, 0).finally(() => file.close());
  return buffer.readUInt16BE() === 0x1f8b;
}

async function indexLayer(blobs: BlobStore, digest: string, seen: Seen): Promise<ImageLayer> {
  const { files, links, containerImages, manifests } = seen;
  const layer: ImageLayer = {
    digest,
    sizeBytes: await blobs.sizeOf(digest),
    unpackedBytes: 0,
    gzip: await isGzip(blobs.pathOf(digest)),
    registryOnly: true,
    hasRegistryFiles: false,
    deletedPaths: [],
    emptiedPaths: [],
  };
  const lowerLinks = [...links];
  // A layer's whiteouts hide only what lies below it.
  const [added, addedLinks] = [new Map<string, ImageFile>(), new Set<string>()];

  const refuseLinkAbove = (path: string): void => {
    for (let up = posix.dirname(path); up !== "."; up = posix.dirname(up)) {
      if (links.has(up) || addedLinks.has(up)) throw badArchive(`${path} is reached through the symbolic link ${up}`);
    }
  };

  const addHardLink = (path: string, target: string): void => {
    refuseLinkAbove(target);
    if (links.has(target) || addedLinks.has(target)) addedLinks.add(path);
    const file = added.get(target) ?? files.get(target);
    if (file) added.set(path, file);
  };

  const visit = async ({ header, path, content }: TarEntry): Promise<void> => {
    if (path === "") return;
    const [folder, name] = [innerPath(posix.dirname(path)), posix.basename(path)];
    refuseLinkAbove(path);
    for (const known of [links, addedLinks, files, added]) known.delete(path);
    layer.unpackedBytes += header.size ?? 0;
    if (!isUnder(path, REGISTRY_FOLDER)) layer.registryOnly = false;
    else if (header.type === "file") layer.hasRegistryFiles = true;

    const [, repository, tag] = MANIFEST_LINK_PATH.exec(path) ?? [];
    if (header.type === "symlink") addedLinks.add(path);
    if (header.type === "link") addHardLink(path, innerPath(header.linkname ?? ""));
    if (tag) containerImages.set(`${repository}:${tag}`, String(await readDocumentBytes(content)).trim());
    else if (repository) manifests.add(`${repository}@sha256:${posix.basename(folder)}`);
    else if (name === OPAQUE) layer.emptiedPaths.push(folder);
    else if (name.startsWith(WHITEOUT)) layer.deletedPaths.push(innerPath(`${folder}/${name.slice(WHITEOUT.length)}`));
    else if (header.type === "file" && !isUnder(path, REGISTRY_FOLDER)) {
      const sizeBytes = header.size ?? 0;
      const fileDigest = sizeBytes <= SMALL_FILE_BYTES ? await blobs.add(content) : "";
      added.set(path, {
        mode: (header.mode ?? 0o644) & 0o7777,
        sizeBytes,
        digest: fileDigest,
        layer: fileDigest ? "" : digest,
      });
    }
  };

  await readTar(readChunks(blobs.pathOf(digest)), visit);

  // A host deletes paths before it unpacks the layer. At that time, a link that this layer replaces with a folder still
  // points elsewhere, so no path behind such a link may be deleted.
  const isBehindNoLink = (folder: string): boolean => !lowerLinks.some((link) => isUnder(folder, link));
  layer.deletedPaths = layer.deletedPaths.filter((path) => isBehindNoLink(posix.dirname(path)));
  layer.emptiedPaths = layer.emptiedPaths.filter(isBehindNoLink);

  const gone = [...layer.deletedPaths, ...layer.emptiedPaths];
  for (const known of [files, links]) {
    for (const path of known.keys()) if (gone.some((folder) => isUnder(path, folder))) known.delete(path);
  }
  for (const [path, file] of added) files.set(path, file);
  for (const path of addedLinks) links.add(path);
  return layer;
}

/** Reads the layers once, so that plans can be made and layers sent without unpacking anything again. */
export async function indexLayers(
  blobs: BlobStore,
  descriptors: { digest: string }[],
): Promise<Pick<ImagePlatform, "layers" | "files" | "containerImages" | "untaggedImages">> {
  const seen: Seen = { files: new Map(), links: new Set(), containerImages: new Map(), manifests: new Set() };
  const layers: ImageLayer[] = [];
  for (const { digest } of descriptors) layers.push(await indexLayer(blobs, digest, seen));
  const tagged = new Set([...seen.containerImages.keys()].map((name) => name.split(":")[0]));
  const untaggedImages = [...seen.manifests].filter((name) => !tagged.has(name.split("@")[0]));
  return {
    layers,
    files: Object.fromEntries(seen.files),
    containerImages: Object.fromEntries(seen.containerImages),
    untaggedImages,
  };
}
