import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

/** Restarts nothing. `registrySources` are the masters on which sealer's registry runs already. */
export function adoptCluster(recipe: Recipe, topology: Topology, hosts: Host[]): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  const { registryHosts, registrySources } = topology;
  const masters = hosts.filter((host) => isMaster(host) && !registrySources.includes(host.address));
  const replicas = masters.filter(({ address }) => registryHosts.includes(address));
  const isExternal = recipe.registry?.external;
  return [
    // First, lest an `apply` take a half-adopted cluster for an unfinished install.
    once("save-state", { barrier: true }),
    each("mark-host", hosts, { vital: true }),
    each("adopt-node", hosts, { vital: true }),
    each("host-aliases", hosts),
    each("rootfs", hosts),
    once("registry-authority", { waitFor: ["adopt-node"] }),
    each("registry-sync", registrySources.length > 0 ? replicas : []),
    each("registry", isExternal ? [] : masters, { waitFor: ["registry-authority"] }),
    each("registry-push", isExternal ? masters.slice(0, 1) : []),
    each("registry-client", hosts, { waitFor: ["registry-authority"] }),
    each("api-proxy", hosts),
    each("node-settings", hosts),
  ].flat();
}
