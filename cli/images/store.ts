import { required } from "../../lib/contracts/format-version.js";
import type { Image, LoadImageRequest } from "../../lib/contracts/types.js";
import { hasProblem } from "../../lib/errors/slipway-error.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import { everyPage } from "../../lib/grpc/every-page.js";
import { refuseOldImage } from "../../lib/images/sealer-0.8.js";
import { type ImageSource, readImage } from "../../lib/oci/read-image.js";
import { writeArchive } from "../../lib/oci/write-archive.js";
import { byteBar } from "../progress/byte-bar.js";
import type { Session } from "../session/session.js";

/** An empty `name` takes the one in the archive. */
export async function loadArchive(
  { api, output }: Session,
  name: string,
  { content, sizeBytes }: { content: AsyncIterable<Uint8Array>; sizeBytes: number },
): Promise<Image> {
  async function* pieces(): AsyncIterable<LoadImageRequest> {
    yield { name, chunk: new Uint8Array() };
    for await (const chunk of byteBar(output, name || "Loading", () => sizeBytes)(content)) yield { name: "", chunk };
    if (output.canRedraw) output.redraw(["Checking the image"]);
  }
  try {
    return required((await api.images.loadImage(pieces())).image, "the image");
  } finally {
    output.redraw([]);
  }
}

export async function storedImages(api: Api): Promise<Image[]> {
  return (await everyPage((page) => api.images.listImages(page))).flatMap(({ images }) => images);
}

/** Reads and sends only the layers that the store lacks. */
export async function addToStore(session: Session, name: string, source: ImageSource): Promise<Image> {
  const image = await readImage(source);
  refuseOldImage(image);
  const images = await storedImages(session.api);
  const stored = new Set(images.flatMap(({ layers }) => layers.map(({ digest }) => digest)));
  try {
    return await loadArchive(session, name, writeArchive(name, image, stored));
  } catch (error) {
    // The service that had a layer may be gone.
    if (!hasProblem(error, "LAYER_MISSING")) throw error;
    return loadArchive(session, name, writeArchive(name, image, new Set()));
  }
}

export async function getImage({ api }: Session, name: string): Promise<Image> {
  return required((await api.images.getImage({ name })).image, "the image");
}

export function storedSource({ api }: Session, { name, digest }: Image): ImageSource {
  async function* chunksOf(blob: string): AsyncGenerator<Uint8Array> {
    for await (const { chunk } of api.images.readBlob({ name, digest: blob })) yield chunk;
  }
  return { digest, open: async (blob) => chunksOf(blob) };
}
