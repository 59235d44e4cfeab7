import type * as v1 from "../../../lib/contracts/types.js";
import { digestOf, sha256 } from "../../../lib/digest.js";
import { refused, required } from "../../../lib/errors.js";
import { parseReference } from "../../../lib/images/reference.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { listBundledImages } from "./bundled-images.js";
import { blobPathOf, Catalogue } from "./catalogue.js";
import { type KeepRules, planPrune } from "./plan-prune.js";
import { ReplicaStore } from "./replica-store.js";

async function readCatalogue(replicas: ReplicaStore[]): Promise<Catalogue> {
  const catalogue = new Catalogue(replicas);
  const digests = [...new Set(catalogue.entries.map(({ digest }) => digest))];
  for (const replica of replicas) {
    const unread = digests.filter((digest) => !catalogue.hasManifest(digest)).map(blobPathOf);
    // A manifest is recorded under the digest of its content, so a damaged copy is skipped and another replica's is
    // used.
    for (const content of (await replica.read(unread.filter((path) => replica.files.has(path)))).values())
      catalogue.addManifest(`sha256:${sha256(content)}`, content.toString());
  }
  return catalogue;
}

export async function listImages(
  context: ServiceContext,
  pool: string,
  query: v1.ReplicasQuery,
): Promise<v1.RegistryImages> {
  const catalogue = await readCatalogue(await ReplicaStore.openAll(context, pool, query));
  return { images: catalogue.describe(catalogue.entries) };
}

/**
 * Lists the container images of cluster images from their layers, because an image's record omits the untagged ones.
 */
async function namesInBundles(
  context: ServiceContext,
  pool: string,
  bundles: v1.ImageRecord[],
): Promise<KeepRules["named"]> {
  const names: KeepRules["named"] = [];
  for (const { image, holders } of bundles) {
    const layers = (image?.layers ?? []).filter(({ hasRegistryFiles }) => hasRegistryFiles);
    // Each layer is read by itself, since two architectures' layers may give the same tag different digests.
    for (const layer of layers) {
      const found = await listBundledImages([layer], (digest) => fetchBlob(context, pool, holders, digest));
      for (const { repository, reference, digest } of found)
        names.push({ repository, tag: reference === digest ? "" : reference, digest });
    }
  }
  return names;
}

export async function pruneImages(
  context: ServiceContext,
  pool: string,
  query: v1.PruneQuery,
): Promise<v1.PruneRegistryResponse> {
  const bundled = await namesInBundles(context, pool, query.bundles);
  const replicas = await ReplicaStore.openAll(context, pool, required(query.replicas, "the replicas"));
  const stores = replicas.map(({ files }) => files);
  const { images, freedBytes, paths } = planPrune(await readCatalogue(replicas), stores, {
    named: [...bundled, ...query.names.flatMap((name) => parseReference(name) ?? [])],
    wholeRepositories: query.repositories,
    pushedSince: query.keepSeconds > 0 ? Date.now() / 1000 - query.keepSeconds : Number.POSITIVE_INFINITY,
  });
  const planDigest = `sha256:${digestOf(images.map(({ repository, tag, digest }) => [repository, tag, digest]))}`;
  if (query.planDigest && query.planDigest !== planDigest) {
    const message = "the list of images to remove is no longer the one that was approved, so nothing was removed";
    throw refused({ code: "PLAN_CHANGED", message, next: "review the new list, and confirm it" });
  }
  if (!query.dryRun) for (const [index, replica] of replicas.entries()) await replica.remove(paths[index] ?? []);
  return { images, freedBytes, planDigest };
}
