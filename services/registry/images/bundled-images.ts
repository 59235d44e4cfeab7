import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import type { ImageLayer } from "../../../lib/contracts/types.js";
import type { BlobStore } from "../../../lib/images/blob-store.js";
import { BLOB_PATH, MANIFEST_LINK_PATH } from "../../../lib/images/registry-files.js";
import { readTar } from "../../../lib/images/tar.js";

export interface BundledImage {
  repository: string;
  /** The image's tag, or its digest if it has no tag. */
  reference: string;
  digest: string;
}

/** Lists the container images of a cluster image. With `blobs`, it also unpacks them there. */
export async function listBundledImages(
  layers: ImageLayer[],
  openLayer: (digest: string) => Promise<Readable>,
  blobs?: BlobStore,
): Promise<BundledImage[]> {
  const images = new Map<string, BundledImage>();
  for (const layer of layers) {
    await readTar(await openLayer(layer.digest), async ({ header, path, content }) => {
      if (header.type !== "file") return;
      if (BLOB_PATH.test(path)) await blobs?.add(content);
      const [, repository, tag] = MANIFEST_LINK_PATH.exec(path) ?? [];
      if (!repository) return;
      const digest = (await text(content)).trim();
      images.set(path, { repository, reference: tag ?? digest, digest });
    });
  }
  const all = [...images.values()];
  const isTagged = ({ repository, digest }: BundledImage): boolean =>
    all.some((other) => other.repository === repository && other.digest === digest && other.reference !== digest);
  return all.filter((image) => image.reference !== image.digest || !isTagged(image));
}
