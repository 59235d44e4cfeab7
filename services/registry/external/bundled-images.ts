import { pipeline, type Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import type { ImageLayer } from "../../../lib/contracts/types.js";
import type { BlobStore } from "../store/blob-store.js";
import { readTar } from "../store/read-tar.js";

export interface BundledImage {
  repository: string;
  /** A tag, or the digest of an image that has none. */
  reference: string;
  digest: string;
}

const STORE = "^registry/docker/registry/v2";
const BLOB = new RegExp(`${STORE}/blobs/sha256/../[0-9a-f]{64}/data$`);
const LINK = new RegExp(
  `${STORE}/repositories/([\\w./-]+)/_manifests/(?:tags/([\\w.-]+)/current|revisions/sha256/\\w+)/link$`,
);

/** Unpacks the container images of a cluster image into `blobs`, and lists them. */
export async function unpackBundledImages(
  layers: ImageLayer[],
  openLayer: (digest: string) => Promise<Readable>,
  blobs: BlobStore,
): Promise<BundledImage[]> {
  const images = new Map<string, BundledImage>();
  for (const { digest: layer, gzip } of layers.filter(({ hasRegistryFiles }) => hasRegistryFiles)) {
    const packed = await openLayer(layer);
    // The reader of the pipeline's end sees any error.
    await readTar(
      gzip ? pipeline(packed, createGunzip(), () => undefined) : packed,
      async ({ header, path, content }) => {
        if (header.type !== "file") return;
        if (BLOB.test(path)) await blobs.add(content);
        const [, repository, tag] = LINK.exec(path) ?? [];
        if (!repository) return;
        const digest = (await text(content)).trim();
        images.set(path, { repository, reference: tag ?? digest, digest });
      },
    );
  }
  const all = [...images.values()];
  const isTagged = ({ repository, digest }: BundledImage): boolean =>
    all.some((other) => other.repository === repository && other.digest === digest && other.reference !== digest);
  return all.filter((image) => image.reference !== image.digest || !isTagged(image));
}
