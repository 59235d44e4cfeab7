import type { ClusterState, ImageRecord, LiveCluster, PruneQuery } from "../../../lib/contracts/types.js";
import { refused } from "../../../lib/errors.js";

/**
 * Pure: the cluster and app images whose container images must stay. `stored` is the image store, which alone knows
 * what an image carries.
 */
export function bundlesToKeep(
  state: ClusterState,
  apps: LiveCluster["apps"],
  stored: ImageRecord[],
): Pick<PruneQuery, "bundles" | "repositories"> {
  const recordOf = (digest: string): ImageRecord | undefined => stored.find(({ image }) => image?.digest === digest);
  // The cluster image's own apps are kept with it, whichever of its versions launched them.
  const appImages = apps.filter(({ key }) => key.startsWith("app/"));
  const inUse = new Map(
    [state, ...(state.upgrade ? [state.upgrade] : []), ...appImages].map((each) => [each.imageDigest, each.image]),
  );
  const unknown = [...inUse].filter(([digest]) => !recordOf(digest));
  if (unknown.length > 0) {
    throw refused(
      ...unknown.map(([digest, name]) => ({
        code: "IMAGE_NOT_FOUND",
        message: `the cluster uses ${name} (${digest}), which is not in the image store, so its container images are unknown`,
        next: "load that image with `slipway image load`, under any name",
      })),
    );
  }
  const bundles = [...inUse.keys(), state.previousImageDigest].flatMap((digest) => recordOf(digest) ?? []);
  if (recordOf(state.previousImageDigest)) return { bundles: [...new Set(bundles)], repositories: [] };
  // The previous image is unknown or gone. It may be any cluster image in the store, or another version of this one.
  const candidates = stored.filter(({ image }) => image?.type === "kube-installer");
  const carried = recordOf(state.imageDigest)?.image?.containerImages ?? [];
  return {
    bundles: [...new Set([...bundles, ...candidates])],
    repositories: [...new Set(carried.map((name) => name.replace(/:[^:]*$/, "")))],
  };
}
