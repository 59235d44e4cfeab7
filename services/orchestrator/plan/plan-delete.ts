import { required } from "../../../lib/format-version.js";
import type { Intent } from "../intent/intent.js";
import { factsOf, type Observed } from "../observe/observed.js";
import { deleteCluster } from "../runbooks/delete-cluster.js";
import type { Draft } from "./draft.js";
import { Findings } from "./findings.js";
import { identifyCluster } from "./identify-cluster.js";
import { asPlanHost } from "./sort-hosts.js";

/** Cleans the hosts that carry the cluster's mark, and no others. */
export function planDelete(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const clusterId = identifyCluster(intent, observed, findings);
  const seen = [...observed.hosts.values()];
  const owned = seen.filter((host) => factsOf(host)?.owner?.clusterId === clusterId);
  for (const { address, node, observation } of seen) {
    const { error, unreachable } = observation ?? {};
    if (error) findings.cannotLogIn(error);
    else if (unreachable && owned.length === 0) {
      findings.cannotObserve({ ...unreachable, next: "bring the host back, or drop the record with `slipway forget`" });
    } else if (unreachable) {
      const message = `${unreachable.message}; the host is not cleaned`;
      const next = "once it is back, clean it with `slipway delete -f FILE`";
      findings.warn({ code: "REMOVED_WITHOUT_CLEANUP", host: address, message, next });
    } else if (node && !observation) {
      findings.warn({ code: "UNMANAGED_NODE", host: address, message: "Slipway did not join it, and leaves it alone" });
    }
  }
  findings.throwIfAny();

  const recipe = required(intent.recipe, "the recipe");
  const hosts = owned.map((host) => asPlanHost(host, false));
  const joined = owned.filter((host) => factsOf(host)?.joined).map((host) => asPlanHost(host, false));
  const plan = {
    clusterId,
    changes: hosts.map(({ address, roles }) => ({ action: "delete", host: address, detail: roles.join(", ") })),
    warnings: findings.warnings,
    hosts: Object.fromEntries(hosts.map((host) => [host.address, host])),
    stages: deleteCluster(recipe, hosts, joined),
    rollback: [],
    revertibleHosts: [],
    leavingHosts: hosts.map(({ address }) => address),
  };
  return { plan, recipe, hostsToRecord: owned.map(({ spec }) => spec) };
}
