import type { LiveCluster } from "../../../lib/contracts/types.js";
import { failed } from "../../../lib/errors/slipway-error.js";
import { certificateProblems } from "./certificate-problems.js";
import type { Observed } from "./observed.js";

/** For calls that only look at a cluster. Throws what the hosts tell of why it does not answer. */
export function requireLive(cluster: string, observed: Observed): LiveCluster {
  const { live, apiProblems, hosts } = observed;
  if (live) return live;
  const silent = [...hosts.values()].flatMap(({ observation }) => observation?.error ?? observation?.unreachable ?? []);
  const next = "bring a master back, or run `slipway restore`; to install the cluster, run `slipway apply -f FILE`";
  const noMaster = { code: "CLUSTER_UNOBSERVABLE", message: `no working master of ${cluster} was found`, next };
  throw failed(...certificateProblems(observed, 0), ...(apiProblems.length > 0 ? apiProblems : [noMaster]), ...silent);
}
