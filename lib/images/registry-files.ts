import { hexOf } from "../digest.js";
import type { Entries, Entry } from "./tar.js";

/** A container image, with its blobs by digest. */
export interface ContainerImage {
  repository: string;
  /** The tag is empty for an image that is named only by its digest. */
  tag: string;
  digest: string;
  manifests: Record<string, Entry>;
  blobs: Record<string, Entry>;
}

export const REGISTRY_FOLDER = "registry";

export const STORE_FOLDER: string = `${REGISTRY_FOLDER}/docker/registry/v2`;

export const BLOB_PATH: RegExp = new RegExp(`^${STORE_FOLDER}/blobs/sha256/../[0-9a-f]{64}/data$`);
/** Captures the repository and, unless it is a revision's link, the tag. */
export const MANIFEST_LINK_PATH: RegExp = new RegExp(
  `^${STORE_FOLDER}/repositories/([\\w./-]+)/_manifests/(?:tags/([\\w.-]+)/current|revisions/sha256/\\w+)/link$`,
);

/** Returns the files of a rootfs from which Docker Distribution serves the image. */
export function registryFiles({ repository, tag, digest, manifests, blobs }: ContainerImage): Entries {
  const entries: Entries = {};
  const link = (folder: string, target: string): void => {
    entries[`${STORE_FOLDER}/repositories/${repository}/${folder}/link`] = { text: target };
  };
  for (const [folder, group] of Object.entries({ "_manifests/revisions": manifests, _layers: blobs })) {
    for (const [each, entry] of Object.entries(group)) {
      const hex = hexOf(each);
      entries[`${STORE_FOLDER}/blobs/sha256/${hex.slice(0, 2)}/${hex}/data`] = { ...entry, mode: 0o644 };
      link(`${folder}/sha256/${hex}`, each);
    }
  }
  if (tag) link(`_manifests/tags/${tag}/current`, digest);
  if (tag) link(`_manifests/tags/${tag}/index/sha256/${hexOf(digest)}`, digest);
  return entries;
}

/** Returns the entries of one layer for each image, so that a changed image leaves the other layers as they were. */
export function registryFilesByImage(images: ContainerImage[]): Entries[] {
  const seen = new Set<string>();
  const isNew = ([path]: [string, Entry]): boolean => !seen.has(path) && Boolean(seen.add(path));
  return images
    .map((image) => Object.entries(registryFiles(image)).filter(isNew))
    .filter((entries) => entries.length > 0)
    .map((entries) => Object.fromEntries(entries));
}
