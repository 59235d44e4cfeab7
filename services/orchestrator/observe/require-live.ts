import type { LiveCluster } from "../../../lib/contracts/types.js";
import { failed } from "../../../lib/errors.js";
import { addressProblems, NEW_ADDRESS_ADVICE } from "../plan/moved-hosts.js";
import { certificateProblems } from "./certificate-problems.js";
import type { Observed } from "./observed.js";

/** For calls that only look at a cluster. Throws what the hosts tell of why it does not answer. */
export function requireLive(cluster: string, observed: Observed): LiveCluster {
  const { live, apiProblems, hosts } = observed;
  if (live) return live;
  const silent = [...hosts.values()].flatMap(({ observation }) => observation?.error ?? observation?.unreachable ?? []);
  // The API's own errors would only lead away from this cause.
  const moved = addressProblems(cluster, observed);
  if (moved.length > 0) throw failed(...moved, ...silent);
  const next = `bring a master back, or run \`slipway restore\`; ${NEW_ADDRESS_ADVICE}, which also installs a cluster that is not there`;
  const noMaster = { code: "CLUSTER_UNOBSERVABLE", message: `no working master of ${cluster} was found`, next };
  throw failed(...certificateProblems(observed, 0), ...(apiProblems.length > 0 ? apiProblems : [noMaster]), ...silent);
}
