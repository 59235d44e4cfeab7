import type { RegistryImage } from "../../../lib/contracts/types.js";
import { hexOf } from "../../../lib/digest.js";
import type { StoreListing } from "../replicas/store-listing.js";

/** A manifest in a repository, under one of its tags or, with an empty tag, under its digest. */
export interface Entry {
  repository: string;
  tag: string;
  digest: string;
  /** When the entry last changed on any replica, in Unix seconds. */
  changedAt: number;
  replicas: string[];
}

/** The meaning of a path in Distribution's storage. A blob has no repository. */
export interface StorePath {
  kind: "blob" | "layer" | "revision" | "tag" | "tag-history";
  repository: string;
  tag: string;
  /** This is empty for a tag, whose digest is the file's content. */
  digest: string;
}

const PATTERNS: [StorePath["kind"], RegExp][] = [
  ["blob", /^blobs\/sha256\/..\/(?<hex>\w{64})\/data$/],
  ["layer", /^repositories\/(?<repository>.+?)\/_layers\/sha256\/(?<hex>\w{64})\/link$/],
  ["revision", /^repositories\/(?<repository>.+?)\/_manifests\/revisions\/sha256\/(?<hex>\w{64})\/link$/],
  ["tag", /^repositories\/(?<repository>.+?)\/_manifests\/tags\/(?<tag>[^/]+)\/current\/link$/],
  [
    "tag-history",
    /^repositories\/(?<repository>.+?)\/_manifests\/tags\/(?<tag>[^/]+)\/index\/sha256\/(?<hex>\w{64})\/link$/,
  ],
];

export function parseStorePath(path: string): StorePath | undefined {
  for (const [kind, pattern] of PATTERNS) {
    const found = pattern.exec(path)?.groups;
    if (!found) continue;
    const { repository = "", tag = "", hex } = found;
    return { kind, repository, tag, digest: hex ? `sha256:${hex}` : "" };
  }
  return undefined;
}

export const blobPathOf = (digest: string): string => `blobs/sha256/${hexOf(digest).slice(0, 2)}/${hexOf(digest)}/data`;

/** The images that any replica holds. A tag on which replicas disagree has one entry for each digest. */
export class Catalogue {
  readonly entries: Entry[];
  private readonly sizes = new Map<string, number>();
  private readonly references = new Map<string, string[]>();

  constructor(replicas: { address: string; files: StoreListing }[]) {
    const entries = new Map<string, Entry>();
    for (const { address, files } of replicas) {
      for (const [path, { value, changedAt }] of files) {
        const { kind, repository = "", tag = "", digest: named = "" } = parseStorePath(path) ?? {};
        if (kind === "blob") this.sizes.set(named, Math.max(this.sizeOf([named]), Number(value)));
        if (kind !== "tag" && kind !== "revision") continue;
        const digest = named || value;
        const key = [repository, tag, digest].join(" ");
        const entry = entries.get(key) ?? { repository, tag, digest, changedAt, replicas: [] };
        entry.changedAt = Math.max(entry.changedAt, changedAt);
        entry.replicas.push(address);
        entries.set(key, entry);
      }
    }
    this.entries = [...entries].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
  }

  /**
   * Every digest in the text counts as a reference, so that no manifest format, old or new, loses a blob that it needs.
   */
  addManifest(digest: string, text: string): void {
    this.references.set(digest, text.match(/sha256:[0-9a-f]{64}/g) ?? []);
  }

  hasManifest(digest: string): boolean {
    return this.references.has(digest);
  }

  /** Returns the digests and everything that their manifests refer to, directly or indirectly. */
  closureOf(digests: Iterable<string>): Set<string> {
    const found = new Set(digests);
    for (const digest of found) for (const named of this.references.get(digest) ?? []) found.add(named);
    return found;
  }

  sizeOf(digests: Iterable<string>): number {
    return [...digests].reduce((sum, digest) => sum + (this.sizes.get(digest) ?? 0), 0);
  }

  /**
   * Lists the entries as images. It omits an index's platform manifests, and the digest entry of an image that has a
   * tag.
   */
  describe(entries: Entry[]): RegistryImage[] {
    const implied = new Set(
      entries.flatMap(({ repository, tag, digest }) =>
        (tag ? [digest] : (this.references.get(digest) ?? [])).map((each) => `${repository}@${each}`),
      ),
    );
    return entries
      .filter(({ repository, tag, digest }) => tag || !implied.has(`${repository}@${digest}`))
      .map(({ changedAt, ...entry }) => ({
        ...entry,
        sizeBytes: this.sizeOf(this.closureOf([entry.digest])),
        // The files of a cluster image have the time 0, so they have no push time.
        pushedAt: changedAt >= 1 ? new Date(changedAt * 1000).toISOString() : "",
      }));
  }
}
