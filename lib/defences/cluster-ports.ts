import { distributionOf } from "../cluster/distribution.js";
import { API_SERVER_PORT } from "../cluster/endpoints.js";
import type { Recipe } from "../contracts/types.js";

export const KUBELET_PORT = 10_250;
export const ETCD_PORTS: number[] = [2379, 2380];

export const registryPorts = ({ registry }: Recipe): number[] =>
  registry && !registry.external ? [registry.port] : [];

/** The ports that only other masters call. */
export const peerPorts = (recipe: Recipe): number[] => distributionOf(recipe).peerPorts;

/** The TCP ports of a master that another host calls. */
export function portsCalledOnMaster(recipe: Recipe, fromMaster: boolean): number[] {
  return [API_SERVER_PORT, ...registryPorts(recipe), ...(fromMaster ? [...peerPorts(recipe), KUBELET_PORT] : [])];
}
