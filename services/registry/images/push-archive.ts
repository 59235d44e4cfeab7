import { rm } from "node:fs/promises";
import type { PushQuery, RegistryImage, RegistryImages } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import type { BlobStore } from "../../../lib/images/blob-store.js";
import { type ContainerImage, registryFiles, STORE_FOLDER } from "../../../lib/images/registry-files.js";
import { type Entries, tarOf } from "../../../lib/images/tar.js";
import { openFrames } from "../../../lib/secrets/keyring.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { ImageStore } from "../store/image-store.js";
import { readArchive } from "./read-archive.js";
import { type Push, ReplicaStore } from "./replica-store.js";

const isBlob = (path: string): boolean => path.startsWith("blobs/");
const isTag = (path: string): boolean => /\/_manifests\/tags\/[^/]+\/current\/link$/.test(path);

function filesOf(images: ContainerImage[]): Entries {
  const entries = images.flatMap((image) => Object.entries(registryFiles(image)));
  return Object.fromEntries(entries.map(([path, entry]) => [path.slice(`${STORE_FOLDER}/`.length), entry]));
}

function describePush(paths: string[], replicas: ReplicaStore[]): Push {
  // When replicas are merged, the later tag wins. This push must therefore be dated later, even if a clock is wrong.
  const earlier = replicas.flatMap(({ files }) => paths.filter(isTag).map((path) => files.get(path)?.changedAt ?? 0));
  return {
    paths,
    datedPaths: paths.filter((path) => isTag(path) || path.includes("/_manifests/revisions/")),
    pushedAt: Math.floor(Math.max(Date.now() / 1000, ...earlier.map((time) => time + 1))),
  };
}

async function sendTo(replica: ReplicaStore, files: Entries, push: Push): Promise<void> {
  const intact = await replica.intactBlobs(push.paths.filter(isBlob));
  const isDue = (path: string): boolean => isTag(path) || !(isBlob(path) ? intact : replica.files).has(path);
  await replica.receive(push, tarOf(Object.fromEntries(Object.entries(files).filter(([path]) => isDue(path)))));
}

async function sizeOf({ manifests, blobs }: ContainerImage, store: BlobStore): Promise<number> {
  const sizes = await Promise.all(Object.keys({ ...manifests, ...blobs }).map((digest) => store.sizeOf(digest)));
  return sizes.reduce((sum, size) => sum + size, 0);
}

/** Checks the whole archive first, and returns only once every one of the replicas has its images on disk. */
export function pushArchive(
  context: ServiceContext,
  pool: string,
  store: ImageStore,
  query: PushQuery,
): Promise<RegistryImages> {
  const pushing = store.withScratch(async (blobs) => {
    const archive = openFrames(context.keyring, pool, await fetchBlob(context, pool, [query.holder], query.blob));
    const images = await readArchive(archive, query.name, blobs);
    const replicas = await ReplicaStore.openAll(context, pool, required(query.replicas, "the replicas"));
    const files = filesOf(images);
    const push = describePush(Object.keys(files), replicas);
    // Every transfer must have ended before the scratch store is deleted.
    const outcomes = await Promise.allSettled(replicas.map((replica) => sendTo(replica, files, push)));
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
    const describe = async (image: ContainerImage): Promise<RegistryImage> => ({
      ...{ repository: image.repository, tag: image.tag, digest: image.digest },
      sizeBytes: await sizeOf(image, blobs),
      pushedAt: new Date(push.pushedAt * 1000).toISOString(),
      replicas: replicas.map(({ address }) => address),
    });
    return { images: await Promise.all(images.map(describe)) };
  });
  // If another copy of this service staged the archive, that copy deletes it after a day.
  return pushing.finally(() => rm(store.staged.pathOf(query.blob), { force: true }));
}
