import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { INPUTS } from "../../../lib/steps/inputs.js";
import { ALONE, stagesFor } from "./stage.js";

export interface ReplicaWork {
  /** They get the cluster image's own container images, which no replica has in full. */
  toSeed: Host[];
  toSync: Host[];
  toStart: Host[];
  /** These serve pulls meanwhile, so they restart one at a time. */
  toRestart: Host[];
  /** Their proxies may date from a release in which a restart of the only replica failed pulls. */
  proxies: Host[];
}

export interface LoginChange {
  /** Those that have a replica, or should have none. */
  masters: Host[];
  members: Host[];
  /** As in ReplicaWork. */
  proxies: Host[];
}

/** For masters that are members already. */
export function reconcileReplicas(
  recipe: Recipe,
  topology: Topology,
  { toSeed, toSync, toStart, toRestart, proxies }: ReplicaWork,
): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  return [
    toStart.length + toRestart.length > 0 ? once("registry-authority") : [],
    each("registry-files", toSeed),
    each("registry-sync", toSync),
    each("registry", toStart, { waitFor: ["registry-authority"] }),
    each("api-proxy", toRestart.length > 0 ? proxies : []),
    each("registry", toRestart, { ...ALONE, atOnce: 1 }),
  ].flat();
}

/** Replicas accept the new login before any node uses it, and the old one until no node does. */
export function changeLogin(recipe: Recipe, topology: Topology, { masters, members, proxies }: LoginChange): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  const replicas = masters.filter(({ address }) => topology.registryHosts.includes(address));
  const meanwhile = { ...ALONE, inputs: { [INPUTS.changesLogin]: "true" } };
  return [
    once("registry-authority", ALONE),
    once("begin-login-change", ALONE),
    each("api-proxy", proxies),
    each("registry", replicas, { ...meanwhile, atOnce: 1 }),
    each("registry-client", members, meanwhile),
    each("await-pulls", recipe.registry?.username ? replicas : [], ALONE),
    each("registry", masters, { ...ALONE, atOnce: 1 }),
    once("end-login-change", ALONE),
  ].flat();
}

/** Starts again what a member should be running. Its pods are not drained. */
export function repairNodes(recipe: Recipe, topology: Topology, hosts: Host[]): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  if (hosts.length === 0) return [];
  return [
    once("registry-authority"),
    each("host-aliases", hosts),
    each("container-runtime", hosts),
    each("registry-client", hosts, { waitFor: ["registry-authority"] }),
    each("api-proxy", hosts),
    each("kubelet", hosts),
    each("node-settings", hosts),
    each("node-ready", hosts),
  ].flat();
}
