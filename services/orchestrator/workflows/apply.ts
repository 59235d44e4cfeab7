import type { ApplyRequest, GetClusterRequest } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { type DesiredCluster, withWaivers } from "../cluster/desired-cluster.js";
import { fromClusterfile, readRequestedFile, wholeCluster } from "../cluster/read-cluster.js";
import { isAppImage } from "../cluster/stored-images.js";
import { type Task, taskOf, type Workflow } from "../planning/workflow.js";
import { appsFromFile, launchApps } from "./launch-apps.js";
import { planWithMoves } from "./reconcile/move-nodes.js";
import { observesToReconcile, type Reconciliation, reconciliation } from "./reconcile/reconciliation.js";

export interface ApplyTerms extends DesiredCluster {
  /** Permits the removals that the removal rule would refuse, or would want approved. */
  allowRemoval: boolean;
  /** Removes hosts even if the data in their local volumes goes with them. */
  abandonVolumes: boolean;
  /** Also launches the apps that have not changed. */
  relaunch: boolean;
}

export const NO_FLAGS = { allowRemoval: false, abandonVolumes: false, relaunch: false };

function reconciliationOf(terms: ApplyTerms): Reconciliation {
  const { abandonVolumes, relaunch } = terms;
  return reconciliation(terms, { converges: true, rollout: "upgrade", owedProofs: "all", abandonVolumes, relaunch });
}

export function applyTermsOf(desired: DesiredCluster, request: ApplyRequest): ApplyTerms {
  const { keepUnlisted, allowRemoval, abandonVolumes, relaunch, waivedChecks } = request;
  return { ...withWaivers(desired, waivedChecks), exact: !keepUnlisted, allowRemoval, abandonVolumes, relaunch };
}

/** Makes the cluster match a Clusterfile: installs, scales, repairs and upgrades it, and moves nodes to new addresses. */
export const apply: Workflow<"apply", ApplyTerms> = {
  call: "apply",
  name: "apply",
  role: "operate",
  traits: [
    "appliesFile",
    "listsHosts",
    "savesClusterfile",
    "repairsHostNetwork",
    "repairsDefences",
    "repairsHardening",
    "setsVirtualIp",
  ],
  mayRemove: ({ allowRemoval }) => (allowRemoval ? "any" : []),

  async read(context, request): Promise<ApplyTerms | Task> {
    const { relaunch, waivedChecks } = request;
    const clusterfile = await readRequestedFile(context, request);
    if (await isAppImage(context, clusterfile.spec.image)) {
      const wish = await appsFromFile(context, clusterfile);
      return taskOf(launchApps, { ...wish, ...withWaivers(wish, waivedChecks), relaunch });
    }
    return applyTermsOf(await fromClusterfile(context, clusterfile), request);
  },

  observes: observesToReconcile(reconciliationOf),
  plan: (terms, observed) => planWithMoves(reconciliationOf(terms), observed),
};

/**
 * Reads a cluster as an `apply` without flags would, for the calls that report drift. A Clusterfile's own errors are
 * thrown, but a missing image is only among the problems, since the file still finds the cluster.
 */
export async function readAsApplied(context: ServiceContext, request: GetClusterRequest): Promise<Task> {
  if (!request.clusterfile) return taskOf(apply, { ...(await wholeCluster(context, request)), ...NO_FLAGS });
  const clusterfile = await readRequestedFile(context, request);
  const task = (await isAppImage(context, clusterfile.spec.image))
    ? taskOf(launchApps, { ...(await appsFromFile(context, clusterfile)), relaunch: false })
    : taskOf(apply, { ...(await fromClusterfile(context, clusterfile)), ...NO_FLAGS });
  if (clusterfile.problems.length > 0) throw badInput(...clusterfile.problems);
  return task;
}
