import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { budgetWaitOf } from "../../../lib/cluster/rollout-policy.js";
import type { DrainSettings, Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { spellDuration } from "../../../lib/duration.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { addressesOf } from "../cluster/observed.js";
import { drainRules, NO_CLUSTER, stagesFor } from "./stage.js";

interface Removal {
  hosts: Host[];
  /** The remaining hosts that need the new list of masters and replicas before the removal. */
  toUpdate: Host[];
}

/** The steps that clean a host after its node was reset. */
export function cleanUpHosts(
  recipe: Recipe,
  hosts: Host[],
  clusterHook: Stage[],
  beforeRelease: Stage[] = [],
): Stage[] {
  const { each, hostHooks } = stagesFor(recipe, NO_CLUSTER);
  return [
    each("remove-registry", hosts),
    each("remove-registry-client", hosts),
    each("remove-api-proxy", hosts),
    each("remove-container-runtime", hosts),
    hostHooks("post-clean-host", hosts),
    clusterHook,
    each("remove-host-aliases", hosts),
    each("remove-rootfs", hosts),
    beforeRelease,
    each("release-host", hosts),
  ].flat();
}

interface LiveRemoval extends Removal {
  takeoverReplicas: Host[];
  drain: DrainSettings;
  /** These hosts leave through the API alone, and are barred. */
  uncleanable: Host[];
  /** The plan joins these hosts again in another role, and its steps know them by that one. */
  returning?: Host[];
}

/** The runbook that removes live hosts. */
export function removeHosts(recipe: Recipe, topology: Topology, removal: LiveRemoval): Stage[] {
  const { hosts, toUpdate, takeoverReplicas, drain, uncleanable, returning = [] } = removal;
  const { each, hostHooks } = stagesFor(recipe, topology);
  const masters = hosts.filter(isMaster);
  const toClean = hosts.filter((host) => !uncleanable.includes(host));
  const workers = toClean.filter((host) => !isMaster(host));
  const inputs = returning.some(isMaster) ? INPUT.formerMasters.write(addressesOf(masters)) : {};
  return [
    // No host is removed while the capacity that was to replace it is missing.
    each("safety-check", hosts, { barrier: true, vital: true, needsCleanRun: true, inputs }),
    updateEndpoints(recipe, topology, toUpdate),
    handOverImages(recipe, topology, takeoverReplicas),
    // A host whose update failed might know only the masters that are leaving.
    each("drain", hosts, {
      ...drainRules(drain),
      inputs: INPUT.leavesForGood.write(true),
      waitFor: ["api-proxy", "registry-sync"],
      needsCleanRun: masters.length > 0,
    }),
    hostHooks("pre-clean-host", toClean),
    // A worker that is still draining may know only the masters that are leaving. Where no member has to leave etcd,
    // the second check finds out whether a remaining master still serves the API.
    runsEtcd(recipe)
      ? each("leave-etcd", masters, { waitFor: ["drain"], atOnce: 1, vital: true })
      : each("safety-check", masters, { waitFor: ["drain"], vital: true }),
    // Once a master has left etcd its API server is broken, so a cancel must not stop here.
    each("reset", toClean.filter(isMaster), { followsThrough: true }),
    each("reset", workers),
    each(
      "delete-node",
      toClean.filter((host) => !returning.includes(host)),
      { followsThrough: true },
    ),
    each("bar-node", uncleanable, { followsThrough: true }),
    // Without its Node, a host that is not clean yet would be taken for a new one, and would keep its former keys.
    cleanUpHosts(recipe, toClean, [], each("delete-node", returning)),
  ].flat();
}

/** Once no client uses the leaving replicas, the others copy what was pushed to them. */
export function handOverImages(recipe: Recipe, topology: Topology, takeoverReplicas: Host[]): Stage[] {
  return stagesFor(recipe, topology).each("registry-sync", takeoverReplicas, { waitFor: ["api-proxy"] });
}

/** The runbook that removes dead or replaced machines. Nothing is run on them. */
export function removeDeadHosts(recipe: Recipe, topology: Topology, removal: Removal & { mayReturn: Host[] }): Stage[] {
  const { hosts, toUpdate, mayReturn } = removal;
  const replaced = hosts.filter((host) => !mayReturn.includes(host));
  const { each } = stagesFor(recipe, topology);
  return [
    each("safety-check", hosts, { barrier: true, vital: true }),
    updateEndpoints(recipe, topology, toUpdate),
    each("leave-etcd", runsEtcd(recipe) ? hosts.filter(isMaster) : [], {
      waitFor: ["api-proxy"],
      atOnce: 1,
      vital: true,
    }),
    each("bar-node", mayReturn),
    each("delete-node", replaced),
  ].flat();
}

/** Gives members the cluster's current masters, registry hosts and aliases. */
export function updateEndpoints(recipe: Recipe, topology: Topology, hosts: Host[]): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  if (hosts.length === 0) return [];
  return [
    once("registry-authority"),
    each("host-aliases", hosts, { waitFor: ["join-master"] }),
    each("registry-client", hosts, { waitFor: ["registry-authority"] }),
    each("api-proxy", hosts),
    each("node-settings", hosts),
  ].flat();
}

export function describeDrain(drain: DrainSettings): string {
  if (drain.force.length === 0) return "drain";
  const budgetWait = budgetWaitOf(drain);
  const pastBudgets = budgetWait === undefined ? "" : `, past budgets after ${spellDuration(budgetWait)}`;
  return `drain, with ${drain.force.join(" and ")} after ${spellDuration(drain.timeoutSeconds)}${pastBudgets}`;
}
