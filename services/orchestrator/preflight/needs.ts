import { API_PROXY_PORT, API_SERVER_PORT } from "../../../lib/cluster/endpoints.js";
import { etcdDataOf } from "../../../lib/cluster/etcd-data.js";
import type { Recipe } from "../../../lib/contracts/types.js";

export const MIB: number = 1024 * 1024;
export const KUBELET_PORT = 10_250;
export const ETCD_PORTS: number[] = [2379, 2380];

const KUBE_PROXY_PORT = 10_256;
const CONTROL_PLANE_PORTS: number[] = [API_SERVER_PORT, ...ETCD_PORTS, 2381, 10_257, 10_259];
const CONTAINER_DATA = "/var/lib/containerd";

const registryPorts = ({ registry }: Recipe): number[] => (registry && !registry.external ? [registry.port] : []);

export function portsListenedOn(recipe: Recipe, master: boolean): number[] {
  return [
    ...[KUBELET_PORT, KUBE_PROXY_PORT],
    ...(recipe.hasOptionalScripts ? [API_PROXY_PORT] : []),
    ...(recipe.hasOptionalScripts || master ? registryPorts(recipe) : []),
    ...(master ? CONTROL_PLANE_PORTS : []),
  ];
}

/** Of a master, from another host. */
export function portsCalledOnMaster(recipe: Recipe, fromMaster: boolean): number[] {
  return [API_SERVER_PORT, ...registryPorts(recipe), ...(fromMaster ? [...ETCD_PORTS, KUBELET_PORT] : [])];
}

/** The least that an install takes, in bytes by folder. A layer is deleted only after all are unpacked. */
export function roomNeeded(recipe: Recipe, architecture: string, master: boolean): [folder: string, bytes: number][] {
  const layers = (recipe.layers[architecture]?.layers ?? []).filter((layer) => master || !layer.registryOnly);
  const image = layers.reduce((sum, { sizeBytes, unpackedBytes }) => sum + sizeBytes + unpackedBytes, 0);
  const node: [string, number][] = [
    [recipe.rootfs, image],
    [CONTAINER_DATA, (master ? 1024 : 512) * MIB],
  ];
  return master ? [...node, [etcdDataOf(recipe), 256 * MIB]] : node;
}
