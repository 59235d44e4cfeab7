import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

export interface ReplicaWork {
  /** They get the cluster image's own container images, which no replica has in full. */
  toSeed: Host[];
  toSync: Host[];
  toStart: Host[];
}

/** For masters that are members already. */
export function reconcileReplicas(
  recipe: Recipe,
  topology: Topology,
  { toSeed, toSync, toStart }: ReplicaWork,
): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  return [
    toStart.length > 0 ? once("registry-authority") : [],
    each("registry-files", toSeed),
    each("registry-sync", toSync),
    each("registry", toStart, { waitFor: ["registry-authority"] }),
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
