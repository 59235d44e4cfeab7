import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import { posix } from "node:path";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { ImageFile, ImageLayer, ImagePlatform } from "../../../lib/contracts/types.js";
import type { BlobStore } from "./blob-store.js";
import { badArchive, innerPath, readTar, type TarEntry } from "./read-tar.js";

type Files = Map<string, ImageFile>;

const SMALL_FILE_BYTES: number = 4 * 1024 * 1024;
const WHITEOUT = ".wh.";
const OPAQUE = ".wh..wh..opq";

const isUnder = (path: string, folder: string): boolean =>
  folder === "" || path === folder || path.startsWith(`${folder}/`);

async function isGzip(path: string): Promise<boolean> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(4), 0, 4, 0).finally(() => file.close());
  if (buffer.readUInt32BE() === 0x28b52ffd) throw badArchive("zstd layers are not supported; use gzip");
  return buffer.readUInt16BE() === 0x1f8b;
}

async function indexLayer(blobs: BlobStore, digest: string, files: Files, links: Set<string>): Promise<ImageLayer> {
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
  const added: Files = new Map();

  const visit = async ({ header, path, content }: TarEntry): Promise<void> => {
    if (path === "") return;
    const [folder, name] = [innerPath(posix.dirname(path)), posix.basename(path)];
    const through = [...links].find((link) => isUnder(folder, link));
    if (through) throw badArchive(`${path} would be written through the symbolic link ${through}`);
    links.delete(path);
    layer.unpackedBytes += header.size ?? 0;
    if (!isUnder(path, "registry")) layer.registryOnly = false;
    else if (header.type === "file") layer.hasRegistryFiles = true;

    if (name === OPAQUE) layer.emptiedPaths.push(folder);
    else if (name.startsWith(WHITEOUT)) layer.deletedPaths.push(innerPath(`${folder}/${name.slice(WHITEOUT.length)}`));
    else if (header.type === "symlink") links.add(path);
    else if (header.type === "link") {
      const target = innerPath(header.linkname ?? "");
      const file = added.get(target) ?? files.get(target);
      if (file) added.set(path, file);
    } else if (header.type === "file" && !isUnder(path, "registry")) {
      const sizeBytes = header.size ?? 0;
      const fileDigest = sizeBytes <= SMALL_FILE_BYTES ? await blobs.add(content) : "";
      added.set(path, { mode: (header.mode ?? 0o644) & 0o7777, sizeBytes, digest: fileDigest });
    }
  };

  const packed = createReadStream(blobs.pathOf(digest), { highWaterMark: 1024 * 1024 });
  // The reader of the pipeline's end sees any error.
  const unpacked: Readable = layer.gzip
    ? pipeline(packed, createGunzip({ chunkSize: 1024 * 1024 }), () => undefined)
    : packed;
  await readTar(unpacked, visit);

  const gone = [...layer.deletedPaths, ...layer.emptiedPaths];
  for (const known of [files, links]) {
    for (const path of known.keys()) if (gone.some((folder) => isUnder(path, folder))) known.delete(path);
  }
  for (const [path, file] of added) files.set(path, file);
  return layer;
}

/** Reads the layers once, so that plans can be made and layers sent without unpacking anything again. */
export async function indexLayers(
  blobs: BlobStore,
  digests: string[],
): Promise<Pick<ImagePlatform, "layers" | "files">> {
  const files: Files = new Map();
  const links = new Set<string>();
  const layers: ImageLayer[] = [];
  for (const digest of digests) layers.push(await indexLayer(blobs, digest, files, links));
  return { layers, files: Object.fromEntries(files) };
}
