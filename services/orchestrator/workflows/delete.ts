import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host, Recipe, Stage } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import { Findings } from "../cluster/findings.js";
import { addressesOf, factsOf, isManaged, type Observed } from "../cluster/observed.js";
import { wholeCluster } from "../cluster/read-cluster.js";
import { identifyCluster } from "../planning/check-cluster.js";
import { etcdDataStays } from "../planning/check-external-etcd.js";
import { byAddress, change, type Draft, hostAsItIs } from "../planning/draft.js";
import { cleanUpHosts } from "../planning/remove-hosts.js";
import { NO_CLUSTER, stagesFor } from "../planning/stage.js";
import type { Workflow } from "../planning/workflow.js";

/** Cleans the hosts that have the cluster's ownership marker, and no others. */
export const deleteCluster: Workflow<"deleteCluster"> = {
  call: "deleteCluster",
  name: "delete",
  role: "operate",
  traits: ["deletesCluster"],
  mayRemove: () => "any",
  read: wholeCluster,
  // An idle spare host is looked at too, since it may still have the marker.
  observes: { api: true, hosts: () => isManaged, replicas: false },
  plan: planDelete,
};

function planDelete(desired: DesiredCluster, observed: Observed): Draft {
  const findings = new Findings(desired);
  const clusterId = identifyCluster(desired, observed, findings);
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
      findings.warn({ code: "UNMANAGED_NODE", host: address, message: "Slipway did not join this Node, so it stays" });
    }
  }
  findings.throwIfAny();

  const recipe = required(desired.recipe, "the recipe");
  for (const each of etcdDataStays(recipe, owned)) findings.warn(each);
  const hosts = owned.map(hostAsItIs);
  const joined = owned.filter((host) => factsOf(host)?.joined).map(hostAsItIs);
  const plan = {
    clusterId,
    changes: hosts.map((host) => change("delete", host, host.roles.join(", "))),
    warnings: findings.warnings,
    hosts: byAddress(hosts),
    stages: runbook(recipe, hosts, joined),
    rollback: [],
    revertibleHosts: [],
    leavingHosts: addressesOf(hosts),
  };
  return { plan, recipe, hostsToRecord: owned.map(({ spec }) => spec) };
}

/** Needs no API server, so that a broken cluster can be deleted too. */
function runbook(recipe: Recipe, hosts: Host[], joined: Host[]): Stage[] {
  const { each, hostHooks, clusterHooks } = stagesFor(recipe, NO_CLUSTER);
  const lead = hosts.find(isMaster);
  return [
    // This hook may need the cluster, so it is skipped once an earlier delete has reset the masters.
    clusterHooks("pre-uninstall", joined.find(isMaster)),
    hostHooks("pre-clean-host", hosts),
    each("reset", hosts, { waitFor: ["pre-clean-host"] }),
    cleanUpHosts(recipe, hosts, clusterHooks("post-uninstall", lead)),
  ].flat();
}
