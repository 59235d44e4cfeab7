import { Readable } from "node:stream";
import { hexOf } from "../digest/verify.js";
import { type Entry, type StreamEntry, tarOf } from "../tar/write-tar.js";
import { encodeIndex, NAME_ANNOTATION } from "./documents.js";
import { documentsOf, layersOf, type ReadImage, readLayer } from "./read-image.js";

/** An OCI archive of the image, without the layers in `omitted`. Its size is that of the layers. */
export function writeArchive(
  name: string,
  image: ReadImage,
  omitted: ReadonlySet<string>,
): { content: AsyncIterable<Uint8Array>; sizeBytes: number } {
  const index = encodeIndex([{ ...image.top.descriptor, annotations: { [NAME_ANNOTATION]: name } }]);
  const entries: Record<string, Entry | StreamEntry> = {
    "oci-layout": { text: JSON.stringify({ imageLayoutVersion: "1.0.0" }) },
    "index.json": { text: index.bytes.toString() },
  };
  const pathOf = (digest: string): string => `blobs/sha256/${hexOf(digest)}`;
  for (const { descriptor, bytes } of documentsOf(image)) {
    entries[pathOf(descriptor.digest)] = { size: bytes.length, open: () => Readable.from([bytes]) };
  }
  const layers = layersOf(image).filter(({ digest }) => !omitted.has(digest));
  for (const layer of layers) {
    entries[pathOf(layer.digest)] = { size: layer.size, open: () => readLayer(image.source, layer) };
  }
  return { content: tarOf(entries), sizeBytes: layers.reduce((sum, { size }) => sum + size, 0) };
}
