import { publishAudit } from "../../../lib/audit/publish-audit.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput, notFound } from "../../../lib/errors/slipway-error.js";
import { uploadArchive } from "../../../lib/images/image-client.js";
import { imageKey } from "../../../lib/images/image-name.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

export function imageService(context: ServiceContext, caller: string): v1.ImageService {
  const { bus, records, settings } = context;
  return {
    async loadImage(pieces): Promise<v1.LoadImageResponse> {
      const rest = pieces[Symbol.asyncIterator]();
      const first = await rest.next();
      if (first.done) throw badInput({ code: "EMPTY_ARCHIVE", message: "the archive is empty", next: "send an image" });
      async function* archive(): AsyncGenerator<Uint8Array> {
        for (let piece = first; !piece.done; piece = await rest.next()) yield piece.value.chunk;
      }
      const image = await uploadArchive(context, settings.pools[0] ?? "default", first.value.name, archive());
      const changes = [{ action: "load-image", host: "", detail: image.name }];
      await publishAudit(bus, "image-loaded", { caller, imageDigest: image.digest, changes });
      return { image };
    },

    async getImage({ name }): Promise<v1.GetImageResponse> {
      const record = await records.images.get(imageKey(name));
      if (record) return { image: record.image };
      const message = `the image ${name} is not in the image store`;
      throw notFound({ code: "IMAGE_NOT_FOUND", message, next: "see `slipway image ls`" });
    },

    async listImages(): Promise<v1.ListImagesResponse> {
      const images = (await records.images.list()).flatMap(({ image }) => image ?? []);
      return { images: images.sort((a, b) => a.name.localeCompare(b.name)) };
    },
  };
}
