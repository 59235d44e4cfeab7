import { readsV1beta4 } from "../../../../lib/cluster/kubernetes-version.js";
import type { Host, Recipe, Stage, Topology } from "../../../../lib/contracts/types.js";
import { prepareHosts, renewOneByOne } from "../../planning/add-hosts.js";
import { cleanUpHosts } from "../../planning/remove-hosts.js";
import { stagesFor } from "../../planning/stage.js";

interface Restoration {
  /** The master that starts alone on the snapshot. The others then join it. */
  lead: Host;
  others: Host[];
  /** The masters that are no longer wanted. They must not keep running with the old data. */
  leaving: Host[];
  workers: Host[];
  toSeed: Host[];
  /** Workers that have been upgraded since the backup. */
  toStage: Host[];
  /** The backup has the registry's contents. */
  hasRegistry: boolean;
  setsTimers: boolean;
}

export function restoreCluster(recipe: Recipe, topology: Topology, restoration: Restoration): Stage[] {
  const { each, once, hostHooks } = stagesFor(recipe, topology);
  const { lead, others, leaving, workers, toSeed, toStage, hasRegistry, setsTimers } = restoration;
  const masters = [lead, ...others];
  const replicas = masters.filter(({ address }) => hasRegistry && topology.registryHosts.includes(address));
  const members = [...masters, ...workers];
  return [
    prepareHosts(recipe, topology, { hosts: masters, toSeed, clusterHook: [], lastHooks: "pre-kubeadm-init-host" }),
    each("send-registry", replicas),
    each("registry-sync", replicas),
    each("send-snapshot", [lead], { vital: true }),
    each("unpack-snapshot", [lead], { vital: true }),
    each("check-restore-room", [...masters, ...leaving], { vital: true }),
    // Until this step, the existing cluster keeps running with its data.
    each("stop-master", [...masters, ...leaving], { barrier: true, vital: true, needsCleanRun: true }),
    each("restore-files", masters),
    each("restore", [lead], { barrier: true, vital: true }),
    each("drop-lost-masters", [lead], { barrier: true, vital: true }),
    each("join-master", others, { atOnce: 1, commits: true }),
    each("rootfs", toStage),
    each("host-aliases", workers),
    each("registry-client", workers),
    each("api-proxy", workers),
    each("kubelet", workers),
    readsV1beta4(recipe) ? [] : renewOneByOne(recipe, topology, masters, { vital: false }),
    hostHooks("post-init-host", masters),
    each("node-settings", members),
    each("node-ready", members),
    hostHooks("pre-clean-host", leaving),
    each("reset", leaving),
    each("delete-node", leaving),
    cleanUpHosts(recipe, leaving, []),
    once("save-state", { barrier: true }),
    each("snapshot-timer", setsTimers ? masters : []),
  ].flat();
}
