import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

export interface Preparation {
  hosts: Host[];
  /** The cluster hook that comes between the rootfs and the hosts' own hooks. */
  clusterHook: Stage[];
  /** Hosts with a replica from an earlier life, which needs the image's files again. */
  toSeed: Host[];
  /** sealer 0.8's PreInit or PreJoin. */
  lastHooks: "pre-kubeadm-init-host" | "pre-kubeadm-join-host";
}

/** All that a host needs before kubeadm. A replica has every image before it serves. */
export function prepareHosts(recipe: Recipe, topology: Topology, preparation: Preparation): Stage[] {
  const { hosts, clusterHook, toSeed, lastHooks } = preparation;
  const { each, once, hostHooks } = stagesFor(recipe, topology);
  const replicas = hosts.filter(({ address }) => topology.registryHosts.includes(address));
  const thenCheckNames = (...hooks: Stage[][]): Stage[] => each("check-name", hooks.flat().length > 0 ? hosts : []);
  const [first, middle, last] = [
    hostHooks("pre-rootfs-host", hosts),
    hostHooks("pre-init-host", hosts),
    hostHooks(lastHooks, hosts),
  ];
  return [
    each("preflight", hosts),
    each("host-aliases", hosts),
    each(
      "hostname",
      hosts.filter(({ hostname }) => hostname),
    ),
    first,
    each("rootfs", hosts),
    clusterHook,
    middle,
    thenCheckNames(first, clusterHook, middle),
    each("container-runtime", hosts),
    once("registry-authority"),
    each("registry-files", toSeed),
    each("registry-sync", topology.registrySources.length > 0 ? replicas : []),
    each("registry", recipe.registry?.external ? [] : hosts.filter(isMaster), { waitFor: ["registry-authority"] }),
    each("registry-client", hosts, { waitFor: ["registry-authority"] }),
    each("api-proxy", hosts),
    last,
    thenCheckNames(last),
  ].flat();
}
