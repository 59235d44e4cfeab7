import type * as v1 from "../../../lib/contracts/types.js";
import { digestOf, sha256 } from "../../../lib/digest.js";
import { refused, required } from "../../../lib/errors.js";
import { parseReference, type Reference } from "../../../lib/images/reference.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { StoreListing } from "../replicas/store-listing.js";
import { listBundledImages } from "./bundled-images.js";
import { blobPathOf, Catalogue, type Entry, parseStorePath, type StorePath } from "./catalogue.js";
import { ReplicaStore } from "./replica-store.js";

export interface KeepRules {
  /** The images to keep. Their registry is ignored, since the cluster's registry mirrors every other one. */
  named: Pick<Reference, "repository" | "tag" | "digest">[];
  wholeRepositories: string[];
  /** Images pushed at or after this time, in Unix seconds, are kept. */
  pushedSince: number;
}

export interface PrunePlan {
  images: v1.RegistryImage[];
  freedBytes: number;
  /** The files to delete from each store, in an order that never leaves a tag without its blobs. */
  paths: string[][];
}

const REMOVAL_ORDER: StorePath["kind"][] = ["tag", "tag-history", "revision", "layer", "blob"];

// cosign, and registries without the referrers API, keep an image's signatures under a tag made of its digest.
const subjectOf = (tag: string): string => tag.replace(/^sha256-([0-9a-f]{64})(\..*)?$/, "sha256:$1");

function keptEntries(catalogue: Catalogue, { named, wholeRepositories, pushedSince }: KeepRules): Set<Entry> {
  const tags = new Set(named.flatMap(({ repository, tag }) => (tag ? `${repository}:${tag}` : [])));
  const digests = new Set(named.map(({ digest }) => digest));
  const isWanted = ({ repository, tag, digest, changedAt }: Entry): boolean =>
    changedAt >= pushedSince ||
    wholeRepositories.includes(repository) ||
    digests.has(digest) ||
    tags.has(`${repository}:${tag}`);
  const wanted = catalogue.entries.filter(isWanted);
  const signed = catalogue.closureOf(wanted.map(({ digest }) => digest));
  const roots = [...wanted, ...catalogue.entries.filter(({ tag }) => signed.has(subjectOf(tag)))];
  // A tag that is kept keeps every digest that any replica has for it.
  const keptTags = new Set(roots.flatMap(({ repository, tag }) => (tag ? `${repository}:${tag}` : [])));
  return new Set([
    ...roots,
    ...catalogue.entries.filter(({ repository, tag }) => keptTags.has(`${repository}:${tag}`)),
  ]);
}

/** Plans a mark-and-sweep: what the rules keep is marked, and the rest is removed from every store. It does no I/O. */
export function planPrune(catalogue: Catalogue, stores: StoreListing[], rules: KeepRules): PrunePlan {
  const keptTags = new Set<string>();
  const keptLinks = new Set<string>();
  const keptBlobs = new Set<string>();
  for (const { repository, tag, digest } of keptEntries(catalogue, rules)) {
    keptTags.add(`${repository}:${tag}`);
    for (const needed of catalogue.closureOf([digest])) {
      keptLinks.add(`${repository}@${needed}`);
      keptBlobs.add(needed);
    }
  }
  // If a kept manifest cannot be read, it may need any layer of its repository, so all of those are kept.
  const kept = catalogue.entries.filter(({ repository, digest }) => keptLinks.has(`${repository}@${digest}`));
  const inDoubt = new Set(kept.flatMap(({ repository, digest }) => (catalogue.hasManifest(digest) ? [] : repository)));
  const parsed = stores.map((files) =>
    [...files.keys()].flatMap((path) => {
      const meaning = parseStorePath(path);
      return meaning ? { path, ...meaning } : [];
    }),
  );
  for (const { kind, repository, digest } of parsed.flat()) {
    if (kind === "blob" || kind === "tag" || !inDoubt.has(repository)) continue;
    keptLinks.add(`${repository}@${digest}`);
    keptBlobs.add(digest);
  }

  const stays = ({ kind, repository, tag, digest }: StorePath): boolean => {
    if (kind === "blob") return keptBlobs.has(digest);
    const [tagStays, linkStays] = [keptTags.has(`${repository}:${tag}`), keptLinks.has(`${repository}@${digest}`)];
    return kind === "tag" ? tagStays : linkStays && (kind !== "tag-history" || tagStays);
  };
  const going = parsed.map((files) =>
    files.filter((file) => !stays(file)).sort((a, b) => REMOVAL_ORDER.indexOf(a.kind) - REMOVAL_ORDER.indexOf(b.kind)),
  );
  const removed = catalogue.entries.filter((entry) => !stays({ ...entry, kind: entry.tag ? "tag" : "revision" }));
  return {
    images: catalogue.describe(removed),
    freedBytes: catalogue.sizeOf(new Set(going.flat().flatMap(({ kind, digest }) => (kind === "blob" ? digest : [])))),
    paths: going.map((files) => files.map(({ path }) => path)),
  };
}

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
