import { buffer } from "node:stream/consumers";
import { publishAudit } from "../../../lib/bus/audit.js";
import { notPermitted } from "../../../lib/config/access-scope.js";
import { imageContentsCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { DIGEST } from "../../../lib/digest.js";
import { badInput } from "../../../lib/errors.js";
import { readable } from "../../../lib/format-version.js";
import { type ImageSource, layersOf, readImage } from "../../../lib/images/read-image.js";
import { imageKey } from "../../../lib/images/reference.js";
import { isSignatureFor } from "../../../lib/images/signatures.js";
import { writeArchive } from "../../../lib/images/transfer-image.js";
import { trustOf } from "../../../lib/images/trust.js";
import { fetchBlob, uploadArchive } from "../../../lib/service/image-client.js";
import { keepSignatures } from "../../../lib/service/keep-signatures.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { findImage, freeSpace, removeImage, type StoredImage, storePool, tagImage } from "../cluster/stored-images.js";
import { splitUpload } from "./add-service.js";
import { pageOf } from "./paging.js";
import { billOfMaterials } from "./reports/bill-of-materials.js";

/** The digests of the image's metadata blobs and of its layers. */
async function blobsOf({ digest, open }: ImageSource): Promise<Set<string>> {
  const opened = new Set<string>();
  const image = await readImage({
    digest,
    open: (each, kind) => {
      opened.add(each);
      return open(each, kind);
    },
  });
  return new Set([...opened, ...layersOf(image).map((layer) => layer.digest)]);
}

export function imageService(context: ServiceContext, caller: string): v1.ImageService {
  const { bus, records, accessScope } = context;
  const pool = storePool(context);
  const audited = async (event: string, action: string, image: v1.Image): Promise<{ image: v1.Image }> => {
    const changes = [{ action, host: "", detail: image.name }];
    await publishAudit(bus, event, { caller, imageDigest: image.digest, changes });
    return { image };
  };
  const sourceOf = ({ image, holders }: StoredImage): ImageSource => ({
    digest: image.digest,
    open: (digest) => fetchBlob(context, pool, holders, digest),
  });
  const signaturesOf = async ({ digest }: v1.Image): Promise<v1.ImageSignature[]> =>
    (await records.imageSignatures.get(digest))?.signatures ?? [];
  return {
    async loadImage(pieces): Promise<v1.LoadImageResponse> {
      const empty = { code: "EMPTY_ARCHIVE", message: "the archive is empty", next: "send an image" };
      const { first, content } = await splitUpload(pieces, ({ chunk }) => chunk, empty);
      accessScope.requireOwnImage(first.name);
      const before = await records.images.list();
      const image = await uploadArchive(context, pool, first.name, content, { awaitsSignature: first.awaitsSignature });
      const earlier = before.find((record) => imageKey(record.image?.name ?? "") === imageKey(image.name));
      if (earlier && earlier.image?.digest !== image.digest) await freeSpace(context, earlier.holders);
      return audited("image-loaded", "load-image", image);
    },

    async getImage({ name }): Promise<v1.GetImageResponse> {
      const { image } = await findImage(context, name);
      return { image, signatures: await signaturesOf(image) };
    },

    async addImageSignature({ name, signature }): Promise<v1.AddImageSignatureResponse> {
      const { image } = await findImage(context, name);
      accessScope.requireOwnImage(name);
      if (!isSignatureFor(image.digest, signature)) {
        const message = `the signature is malformed, or is not for ${image.name} (${image.digest})`;
        throw badInput({ code: "INVALID_SIGNATURE", message, next: "sign the image again" });
      }
      await keepSignatures(records.imageSignatures, image.digest, [signature], trustOf(context));
      return audited("image-signed", "sign-image", image);
    },

    async getImageSbom({ name }): Promise<v1.GetImageSbomResponse> {
      const { image, holders, contentsDigest } = await findImage(context, name);
      const index = await buffer(await fetchBlob(context, pool, holders, contentsDigest));
      return { cyclonedx: billOfMaterials(image, readable("an image's index", imageContentsCodec.decode(index))) };
    },

    async listImages(request): Promise<v1.ListImagesResponse> {
      const visible = (await records.images.list()).flatMap(({ image }) =>
        image && accessScope.hasImage(image.name) ? image : [],
      );
      const { page: images, nextPageToken } = pageOf(visible, request, ({ name }) => name);
      return { images, nextPageToken };
    },

    async *saveImage({ name, since }): AsyncGenerator<v1.SaveImageResponse> {
      const stored = await findImage(context, name);
      const older = since ? (await findImage(context, since)).image.layers : [];
      const omitted = new Set(older.map(({ digest }) => digest));
      const [read, signatures] = [await readImage(sourceOf(stored)), await signaturesOf(stored.image)];
      const { content, sizeBytes } = writeArchive(stored.image.name, read, omitted, signatures);
      for await (const chunk of content) yield { chunk, totalBytes: sizeBytes };
    },

    async *readBlob({ name, digest }): AsyncGenerator<v1.ReadBlobResponse> {
      if (!DIGEST.test(digest)) throw badInput({ code: "INVALID_DIGEST", message: "the digest is not sha256:<hex>" });
      const source = sourceOf(await findImage(context, name));
      if (!accessScope.isUnlimited && !(await blobsOf(source)).has(digest))
        throw notPermitted("read a blob that is not the image's");
      for await (const chunk of await source.open(digest, "blobs")) yield { chunk };
    },

    tagImage: async ({ name, newName }) => audited("image-tagged", "tag-image", await tagImage(context, name, newName)),

    removeImage: async ({ name, force }) =>
      audited("image-removed", "remove-image", await removeImage(context, name, force)),
  };
}
