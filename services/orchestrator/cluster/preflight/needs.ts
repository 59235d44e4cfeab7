import {
  API_PROXY_PORT,
  API_SERVER_PORT,
  ETCD_PORTS,
  KUBELET_PORT,
  peerPorts,
  registryPorts,
} from "../../../../lib/cluster/endpoints.js";
import { etcdDataOf } from "../../../../lib/cluster/kubeadm-settings.js";
import { registryLayers } from "../../../../lib/cluster/rootfs.js";
import type { Recipe } from "../../../../lib/contracts/types.js";
import { containerRuntimeOf } from "../../../../lib/hosts/container-runtimes.js";

export const MIB: number = 1024 * 1024;

const KUBE_PROXY_PORT = 10_256;
const CONTROL_PLANE_PORTS: number[] = [API_SERVER_PORT, ...ETCD_PORTS, 2381, 10_257, 10_259];

export function portsListenedOn(recipe: Recipe, master: boolean): number[] {
  return [
    ...[KUBELET_PORT, KUBE_PROXY_PORT],
    ...(recipe.hasOptionalScripts ? [API_PROXY_PORT] : []),
    ...(recipe.hasOptionalScripts || master ? registryPorts(recipe) : []),
    ...(master ? new Set([...CONTROL_PLANE_PORTS, ...peerPorts(recipe)]) : []),
  ];
}

/** The programs needed beside those that every host needs. Snapshots of etcd are taken with curl. */
export function programsNeeded({ snapshots, hooks }: Recipe, master: boolean): string[] {
  return master && (snapshots || hooks.some(({ script }) => script.includes("save_etcd_snapshot"))) ? ["curl"] : [];
}

/** The least that an install takes, in bytes by folder. A layer is deleted only after all are unpacked. */
export function roomNeeded(recipe: Recipe, architecture: string, master: boolean): [folder: string, bytes: number][] {
  const own = (recipe.layers[architecture]?.layers ?? []).filter((layer) => master || !layer.registryOnly);
  const layers = [...new Set([...own, ...(master ? registryLayers(recipe, architecture) : [])])];
  const image = layers.reduce((sum, { sizeBytes, unpackedBytes }) => sum + sizeBytes + unpackedBytes, 0);
  const registry = layers.reduce((sum, { registryOnly, unpackedBytes }) => sum + (registryOnly ? unpackedBytes : 0), 0);
  const node: [string, number][] = [
    [recipe.rootfs, image - registry],
    [containerRuntimeOf(recipe).dataFolder, (master ? 1024 : 512) * MIB],
    ["/usr/bin", 128 * MIB],
    ["/opt/slipway-image", 64 * MIB],
    ...["/var/lib/slipway", "/var/lib/kubelet", "/var/log/pods"].map((folder): [string, number] => [folder, 4 * MIB]),
  ];
  return master ? [...node, [`${recipe.rootfs}/registry`, registry], [etcdDataOf(recipe), 256 * MIB]] : node;
}
