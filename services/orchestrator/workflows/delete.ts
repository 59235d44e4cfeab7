import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host, Recipe, Stage } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/format-version.js";
import type { Intent } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { factsOf, type Observed } from "../cluster/observed.js";
import { identifyCluster } from "../planning/check-cluster.js";
import type { Draft } from "../planning/draft.js";
import { cleanUpHosts } from "../planning/remove-hosts.js";
import { NO_CLUSTER, stagesFor } from "../planning/stage.js";
import { asPlanHost } from "./reconcile/sort-hosts.js";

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

/** Needs no API server, so that a broken cluster can be deleted too. */
export function deleteCluster(recipe: Recipe, hosts: Host[], joined: Host[]): Stage[] {
  const { each, hostHooks, clusterHooks } = stagesFor(recipe, NO_CLUSTER);
  const lead = hosts.find(isMaster);
  return [
    // It may need the cluster, and has had its turn if an earlier delete has reset the masters.
    clusterHooks("pre-uninstall", joined.find(isMaster)),
    hostHooks("pre-clean-host", hosts),
    each("reset", hosts, { waitFor: ["pre-clean-host"] }),
    cleanUpHosts(recipe, hosts, clusterHooks("post-uninstall", lead)),
  ].flat();
}
