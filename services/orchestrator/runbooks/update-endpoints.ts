import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

/** Tells members about the cluster's masters, registry hosts and aliases. */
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
