import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import type { DrainSettings, Host, Recipe, Stage, Topology } from "../../../../lib/contracts/types.js";
import { ALONE, around, drainRules, stagesFor, TO_THE_END, VITAL } from "../../planning/stage.js";

export interface Upgrade {
  isRollback: boolean;
  /** The master that stores the backup, and runs cluster hooks and apps. */
  lead: Host;
  members: Host[];
  toCheck: Host[];
  backsUp: boolean;
  toStage: Host[];
  toPull: Host[];
  /** The nodes that an earlier run left in mid-turn. Until they are Ready, no other health gate can pass. */
  unfinished: Host[][];
  controlPlanes: Host[];
  /** Each master is a batch of its own, and the batches of workers follow. */
  batches: Host[][];
  /** Undefined in a cluster of one node, whose pods have nowhere to go. */
  drain: DrainSettings | undefined;
  launchesApps: boolean;
  savesCertificateSettings: boolean;
  surge: { early: Stage[]; late: Stage[]; release: Stage[]; isRequired: boolean };
}

/** Puts the new image on the hosts and in the registry, which disturbs no node and no pod. */
function stageImage(recipe: Recipe, topology: Topology, { toStage, toPull, lead }: Upgrade): Stage[] {
  const { each } = stagesFor(recipe, topology);
  const replicas = toStage.filter(({ address }) => topology.registryHosts.includes(address));
  const isExternal = recipe.registry?.external;
  return [
    each("rootfs", toStage, VITAL),
    each("registry-files", replicas, VITAL),
    each("registry-sync", replicas, VITAL),
    each("registry", isExternal ? [] : toStage.filter(isMaster), { ...VITAL, atOnce: 1 }),
    each("registry-push", isExternal ? [lead] : [], VITAL),
    each("registry-client", toStage, { ...VITAL, waitFor: ["registry"] }),
    each("api-proxy", toStage, VITAL),
    each("node-settings", toStage, VITAL),
    each("pull-images", toPull, { ...VITAL, waitFor: ["registry", "registry-push"] }),
  ].flat();
}

function controlPlaneTurn(recipe: Recipe, topology: Topology, master: Host): Stage[] {
  const { each } = stagesFor(recipe, around(topology, [master]));
  return [
    each("begin-master-turn", [master], ALONE),
    each("upgrade-control-plane", [master], VITAL),
    each("control-plane-gate", [master], VITAL),
    each("end-turn", [master], TO_THE_END),
  ].flat();
}

function nodeTurn(recipe: Recipe, topology: Topology, batch: Host[], { drain, surge, isRollback }: Upgrade): Stage[] {
  const { each, hostHooks } = stagesFor(recipe, around(topology, batch));
  return [
    each("begin-turn", batch, { ...ALONE, needsCleanRun: surge.isRequired }),
    drain ? each("drain", batch, { ...VITAL, ...drainRules(drain) }) : [],
    hostHooks("upgrade-host", isRollback ? [] : batch, TO_THE_END),
    each("container-runtime", batch, TO_THE_END),
    each("upgrade-node", batch, TO_THE_END),
    each("node-gate", batch, TO_THE_END),
    each("end-turn", batch, TO_THE_END),
  ].flat();
}

/** Every API server is upgraded before any kubelet, which may not be newer than any of them. */
function inTurns(recipe: Recipe, topology: Topology, upgrade: Upgrade): Stage[] {
  const { hostHooks, clusterHooks } = stagesFor(recipe, topology);
  const { unfinished, controlPlanes, batches, toStage, lead, surge, isRollback } = upgrade;
  const undisturbed = toStage.filter((host) => ![...unfinished, ...batches].some((batch) => batch.includes(host)));
  return [
    unfinished.flatMap((batch) => nodeTurn(recipe, topology, batch, upgrade)),
    controlPlanes.flatMap((master) => controlPlaneTurn(recipe, topology, master)),
    surge.late,
    batches.flatMap((batch) => nodeTurn(recipe, topology, batch, upgrade)),
    hostHooks("upgrade-host", isRollback ? [] : undisturbed, ALONE),
    clusterHooks("upgrade", isRollback ? undefined : lead),
  ].flat();
}

/** Upgrades as sealer does: the image's hooks do the work, and Slipway only checks the nodes afterwards. */
function byOwnHook(recipe: Recipe, topology: Topology, { members, lead, isRollback }: Upgrade): Stage[] {
  const { each, hostHooks, clusterHooks } = stagesFor(recipe, topology);
  return [
    hostHooks("upgrade-host", isRollback ? [] : members, ALONE),
    clusterHooks("upgrade", isRollback ? undefined : lead),
    each("control-plane-gate", distributionOf(recipe).hasStaticPodControlPlane ? members.filter(isMaster) : [], VITAL),
    each("node-gate", members, VITAL),
    each("end-turn", members, VITAL),
  ].flat();
}

export function upgradeCluster(recipe: Recipe, topology: Topology, upgrade: Upgrade, byHook: boolean): Stage[] {
  const { each, once, clusterHooks } = stagesFor(recipe, topology);
  const { lead, toCheck, backsUp, toStage, toPull, surge, launchesApps, savesCertificateSettings, isRollback } =
    upgrade;
  return [
    each("upgrade-check", toCheck, ALONE),
    once("registry-authority", { barrier: true, needsCleanRun: true }),
    each("backup", backsUp ? [lead] : [], ALONE),
    surge.early,
    once("begin-upgrade", ALONE),
    clusterHooks("rollback", isRollback ? lead : undefined),
    toStage.length + toPull.length > 0 ? stageImage(recipe, topology, upgrade) : [],
    distributionOf(recipe).usesKubeadmConfig ? once("update-settings", ALONE) : [],
    byHook ? byOwnHook(recipe, topology, upgrade) : inTurns(recipe, topology, upgrade),
    savesCertificateSettings ? once("save-certificate-settings", ALONE) : [],
    each("apps", launchesApps ? [lead] : [], ALONE),
    once("end-upgrade", ALONE),
    // Extra capacity is released after a failure or a cancel too.
    surge.release.map((stage) => ({ ...stage, cleansUp: true, followsThrough: true })),
  ].flat();
}
