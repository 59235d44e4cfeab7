import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

export interface Preparation {
  hosts: Host[];
  /** The cluster hook that comes between the rootfs and the hosts' own hooks. */
  clusterHook: Stage[];
  /** Hosts with a replica from an earlier life, which needs the image's files again. */
  toSeed: Host[];
}

/** All that a host needs before kubeadm. A replica has every image before it serves. */
export function prepareHosts(recipe: Recipe, topology: Topology, { hosts, clusterHook, toSeed }: Preparation): Stage[] {
  const { each, once, hostHooks } = stagesFor(recipe, topology);
  const replicas = hosts.filter(({ address }) => topology.registryHosts.includes(address));
  return [
    each("preflight", hosts),
    each("host-aliases", hosts),
    each("rootfs", hosts),
    clusterHook,
    hostHooks("pre-init-host", hosts),
    each("container-runtime", hosts),
    once("registry-authority"),
    each("registry-files", toSeed),
    each("registry-sync", topology.registrySources.length > 0 ? replicas : []),
    each("registry", recipe.registry?.external ? [] : hosts.filter(isMaster), { waitFor: ["registry-authority"] }),
    each("registry-client", hosts, { waitFor: ["registry-authority"] }),
    each("api-proxy", hosts),
  ].flat();
}
