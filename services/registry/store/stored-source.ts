import { readChunks } from "../../../lib/files/chunks.js";
import type { BlobStore } from "../../../lib/oci/blob-store.js";
import type { ImageSource } from "../../../lib/oci/read-image.js";
import { badArchive } from "../../../lib/tar/read-tar.js";

export function storedSource(blobs: BlobStore, digest: string): ImageSource {
  return {
    digest,
    async open(blob): Promise<AsyncIterable<Uint8Array>> {
      if (!blobs.has(blob)) throw badArchive(`the blob ${blob} is missing`);
      return readChunks(blobs.pathOf(blob));
    },
  };
}
