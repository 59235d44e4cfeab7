import type { HostAlias, Recipe, RegistrySpec } from "../contracts/types.js";
import { digestOf } from "../digest.js";
import { distributionOf } from "./distribution.js";
import { runsEtcd } from "./external-etcd.js";

export const API_NAME = "apiserver.cluster.local";
/** Cluster images name their container images under this address, wherever the registry really is. */
export const DEFAULT_REGISTRY_ADDRESS = "sea.hub:5000";
export const API_SERVER_PORT = 6443;
// A master's API server takes 6443 on every address, so the node-local proxy needs another port.
export const API_PROXY_PORT = 7443;

export function apiEndpoint(recipe: Recipe): string {
  return `${API_NAME}:${recipe.hasOptionalScripts ? API_PROXY_PORT : API_SERVER_PORT}`;
}

export function registryAddress({ domain, port }: RegistrySpec): string {
  return port ? `${domain}:${port}` : domain;
}

/** Each Node records this digest, so that a host that missed a change of masters is found without logging in to it. */
export function endpointsDigest(masters: string[], registryHosts: string[], aliases: HostAlias[]): string {
  const aliasLines = aliases.map(({ address, names }) => [address, ...names].join(" "));
  return digestOf([masters.toSorted(), registryHosts.toSorted(), aliasLines]).slice(0, 16);
}

export const KUBELET_PORT = 10_250;
export const ETCD_PORTS: number[] = [2379, 2380];

export const registryPorts = ({ registry }: Recipe): number[] =>
  registry && !registry.external ? [registry.port] : [];

/** Returns the ports that only other masters call. Those of an external etcd are its owner's concern. */
export const peerPorts = (recipe: Recipe): number[] => (runsEtcd(recipe) ? distributionOf(recipe).peerPorts : []);

/** Returns the TCP ports of a master that another host calls. */
export function portsCalledOnMaster(recipe: Recipe, fromMaster: boolean): number[] {
  return [API_SERVER_PORT, ...registryPorts(recipe), ...(fromMaster ? [...peerPorts(recipe), KUBELET_PORT] : [])];
}
