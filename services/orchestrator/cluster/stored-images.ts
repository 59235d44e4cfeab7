import { recipeCodec } from "../../../lib/contracts/codecs.js";
import type { Image, ImageRecord, Problem, Recipe } from "../../../lib/contracts/types.js";
import { logAsWarning, notFound, problem, refused, required, toFailure } from "../../../lib/errors.js";
import { APP_INSTALLER } from "../../../lib/images/labels.js";
import { checkImageName, imageKey } from "../../../lib/images/reference.js";
import { trustOf, whyUntrusted } from "../../../lib/images/trust.js";
import { holdersAmong, sweepHolder } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { clusterNames } from "./read-target.js";

export type StoredImage = ImageRecord & { image: Image };

/** The pool whose registry services take uploads. */
export const storePool = ({ settings }: ServiceContext): string => settings.pools[0] ?? "default";

export async function findImage({ records, accessScope }: ServiceContext, name: string): Promise<StoredImage> {
  const record = accessScope.hasImage(name) && (await records.images.get(imageKey(name)));
  if (record) return { ...record, image: required(record.image, "the record's image") };
  const message = `the image ${name} is not in the image store`;
  throw notFound({ code: "IMAGE_NOT_FOUND", message, next: "see `slipway image ls`" });
}

async function clusterRecipes({ records, vault }: ServiceContext): Promise<Recipe[]> {
  return Promise.all((await records.clusters.list()).map(({ recipeRef }) => vault.get(recipeCodec, recipeRef)));
}

/** Frees unused layers after a name was removed or moved. The layers of a cluster's image stay, even without a name. */
export async function freeSpace(context: ServiceContext, holders: string[]): Promise<void> {
  const sweep = async (holder: string): Promise<void> => {
    const lists = (await clusterRecipes(context)).flatMap(({ layers }) => Object.values(layers));
    const pinned = lists.flatMap(({ layers }) => layers.map(({ digest }) => digest));
    await sweepHolder(context, storePool(context), holder, pinned);
  };
  // The next sweep frees what this one leaves.
  for await (const holder of holders.length > 0 ? holdersAmong(context, holders) : [])
    await sweep(holder).catch(logAsWarning("cannot free the layers that nothing uses", { holder }));
}

export async function tagImage(context: ServiceContext, name: string, newName: string): Promise<Image> {
  checkImageName(newName);
  context.accessScope.requireOwnImage(newName);
  const record = await findImage(context, name);
  const replaced = await context.records.images.get(imageKey(newName));
  const image = { ...record.image, name: newName };
  await context.records.images.put(imageKey(newName), { ...record, image });
  await freeSpace(context, replaced?.holders ?? []);
  return image;
}

export async function removeImage(context: ServiceContext, name: string, force: boolean): Promise<Image> {
  const { image, holders } = await findImage(context, name);
  context.accessScope.requireOwnImage(name);
  const names = (await context.records.images.list()).filter((record) => record.image?.digest === image.digest);
  const users = (await clusterRecipes(context)).filter(({ imageDigest }) => imageDigest === image.digest);
  if (users.length > 0 && names.length === 1 && !force) {
    const visible = await clusterNames(context);
    const named = users.map(({ cluster }) => cluster).filter((cluster) => visible.includes(cluster));
    throw refused({
      code: "IMAGE_IN_USE",
      message: `${name} is the image of ${named.length > 0 ? `the cluster ${named.join(", ")}` : "a cluster"}`,
      next: "give --force to remove the name all the same; `apply` needs it, and scaling does not",
    });
  }
  await context.records.images.delete(imageKey(name));
  if (users.length === 0 && names.length === 1) await context.records.imageSignatures.delete(image.digest);
  await freeSpace(context, holders);
  return image;
}

export async function isAppImage({ records, accessScope }: ServiceContext, name: string): Promise<boolean> {
  if (name) accessScope.requireImage(name);
  return name !== "" && (await records.images.get(imageKey(name)))?.image?.type === APP_INSTALLER;
}

export const hasTrustedKeys = ({ settings, callerKeys }: ServiceContext): boolean =>
  settings.trustedKeys !== "" || callerKeys !== undefined;

/** Keys that cannot be read trust no image. That is a problem of the image, so that it blocks no more than one would. */
export async function distrustOf(
  context: ServiceContext,
  { image: name, imageDigest: digest }: Recipe,
): Promise<Problem[]> {
  if (!hasTrustedKeys(context)) return [];
  const stored = await context.records.imageSignatures.get(digest);
  try {
    const fault = whyUntrusted(trustOf(context), { name, digest }, stored?.signatures ?? []);
    return fault ? [problem(fault)] : [];
  } catch (error) {
    return toFailure(error).problems;
  }
}
