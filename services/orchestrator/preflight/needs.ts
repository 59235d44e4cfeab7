import { API_PROXY_PORT, API_SERVER_PORT } from "../../../lib/cluster/endpoints.js";
import { etcdDataOf } from "../../../lib/cluster/etcd-data.js";
import type { Recipe } from "../../../lib/contracts/types.js";
import { registryLayers } from "../../../lib/images/registry-layers.js";
import { containerRuntimeOf, runsK0s } from "../../../lib/runtimes/index.js";

export const MIB: number = 1024 * 1024;
export const KUBELET_PORT = 10_250;
export const ETCD_PORTS: number[] = [2379, 2380];

const KUBE_PROXY_PORT = 10_256;
const CONTROL_PLANE_PORTS: number[] = [API_SERVER_PORT, ...ETCD_PORTS, 2381, 10_257, 10_259];
const K0S_JOIN_PORT = 9443;

const registryPorts = ({ registry }: Recipe): number[] => (registry && !registry.external ? [registry.port] : []);

/** k0s's etcd serves its clients on loopback only. */
const peerPorts = (recipe: Recipe): number[] => (runsK0s(recipe) ? [2380, K0S_JOIN_PORT] : ETCD_PORTS);

export function portsListenedOn(recipe: Recipe, master: boolean): number[] {
  return [
    ...[KUBELET_PORT, KUBE_PROXY_PORT],
    ...(recipe.hasOptionalScripts ? [API_PROXY_PORT] : []),
    ...(recipe.hasOptionalScripts || master ? registryPorts(recipe) : []),
    ...(master ? new Set([...CONTROL_PLANE_PORTS, ...peerPorts(recipe)]) : []),
  ];
}

/** Of a master, from another host. */
export function portsCalledOnMaster(recipe: Recipe, fromMaster: boolean): number[] {
  return [API_SERVER_PORT, ...registryPorts(recipe), ...(fromMaster ? [...peerPorts(recipe), KUBELET_PORT] : [])];
}

/** The least that an install takes, in bytes by folder. A layer is deleted only after all are unpacked. */
export function roomNeeded(recipe: Recipe, architecture: string, master: boolean): [folder: string, bytes: number][] {
  const own = (recipe.layers[architecture]?.layers ?? []).filter((layer) => master || !layer.registryOnly);
  const layers = [...new Set([...own, ...(master ? registryLayers(recipe, architecture) : [])])];
  const image = layers.reduce((sum, { sizeBytes, unpackedBytes }) => sum + sizeBytes + unpackedBytes, 0);
  const node: [string, number][] = [
    [recipe.rootfs, image],
    [containerRuntimeOf(recipe).dataFolder, (master ? 1024 : 512) * MIB],
  ];
  return master ? [...node, [etcdDataOf(recipe), 256 * MIB]] : node;
}
