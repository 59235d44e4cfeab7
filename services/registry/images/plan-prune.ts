import type { RegistryImage } from "../../../lib/contracts/types.js";
import type { Reference } from "../../../lib/images/reference.js";
import type { StoreListing } from "../replicas/store-listing.js";
import { type Catalogue, type Entry, parseStorePath, type StorePath } from "./catalogue.js";

export interface KeepRules {
  /** The images to keep. Their registry is ignored, since the cluster's registry mirrors every other one. */
  named: Pick<Reference, "repository" | "tag" | "digest">[];
  wholeRepositories: string[];
  /** Images pushed at or after this time, in Unix seconds, are kept. */
  pushedSince: number;
}

export interface PrunePlan {
  images: RegistryImage[];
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
  const inDoubt = new Set(
    catalogue.entries
      .filter(({ repository, digest }) => keptLinks.has(`${repository}@${digest}`) && !catalogue.hasManifest(digest))
      .map(({ repository }) => repository),
  );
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
