import { isIP } from "node:net";
import type { ApiServer, Node } from "../contracts/types.js";
import { isLoopback, splitHostPort } from "../network.js";
import { type Document, isDocument, mapAt } from "./kubeadm-settings.js";

// An argument is pinned when it names particular masters. kubeadm gives the same `extraArgs` to every master, so a
// pinned one is wrong for a master that joins later, and for all of them once the masters that it names have left.

export type Master = Pick<Node, "address" | "name">;

/** For each component, the arguments that kubeadm computes for each master unless `extraArgs` overrides them. */
const PER_MASTER_ARGUMENTS: Record<string, string[]> = {
  apiServer: ["etcd-servers", "advertise-address", "bind-address"],
  controllerManager: ["bind-address"],
  scheduler: ["bind-address"],
  "etcd.local": [
    "name",
    "initial-cluster",
    "initial-advertise-peer-urls",
    "advertise-client-urls",
    "listen-client-urls",
    "listen-peer-urls",
    "listen-metrics-urls",
  ],
};

/**
 * Returns the hosts in an argument's value: an address, HOST:PORT, or a list of URLs that may each follow a name and =
 * or #.
 */
export function hostsIn(value: string): string[] {
  const words = value.split(/[,;]/).map((item) =>
    item
      .trim()
      .replace(/^.*[=#]|^/, "")
      .replace(/^\w+:\/\/|\/$/g, ""),
  );
  return words.filter(Boolean).map((word) => (isIP(word) ? word : splitHostPort(word).host));
}

const isHostOf = ({ address, name }: Master, host: string): boolean => host === address || host === name;

export const namesMaster = (value: string, master: Master): boolean =>
  hostsIn(value).some((host) => isHostOf(master, host));

/** Whether the API server of this master keeps working after every other etcd member has left. */
export function usesOwnEtcd({ etcdServers }: Pick<ApiServer, "etcdServers">, master: Master): boolean {
  return hostsIn(etcdServers).some((host) => isLoopback(host) || isHostOf(master, host));
}

export function usesOtherEtcd({ etcdServers }: Pick<ApiServer, "etcdServers">, master: Master): boolean {
  return hostsIn(etcdServers).some((host) => !isLoopback(host) && !isHostOf(master, host));
}

/**
 * Returns a ClusterConfiguration that suits the masters at the addresses `wanted`, and the arguments that were removed
 * for that. `known` lists the masters that an argument may name. If one of them is to be the only master, its arguments
 * stay.
 */
export function unpinArguments(
  original: Document,
  known: Master[],
  wanted: string[],
): { settings: Document; dropped: string[] } {
  const settings = structuredClone(original);
  const dropped: string[] = [];
  const named = known.filter(({ address }) => wanted.some((other) => other !== address));
  const isPinned = (name: string, value: string): boolean =>
    name === "etcd-servers"
      ? !mapAt(settings, "etcd").external && !hostsIn(value).every(isLoopback)
      : named.some((master) => namesMaster(value, master));
  for (const [path, names] of Object.entries(PER_MASTER_ARGUMENTS)) {
    const component = path.split(".").reduce(mapAt, settings);
    const stays = (name: string, value: unknown): boolean => {
      if (!names.includes(name) || !isPinned(name, String(value))) return true;
      dropped.push(`${path}.extraArgs.${name}`);
      return false;
    };
    // v1beta4 has a list, and earlier versions a map.
    const { extraArgs } = component;
    if (Array.isArray(extraArgs)) component.extraArgs = extraArgs.filter(({ name, value }) => stays(name, value));
    else if (isDocument(extraArgs))
      component.extraArgs = Object.fromEntries(Object.entries(extraArgs).filter(([name, value]) => stays(name, value)));
  }
  return { settings, dropped };
}
