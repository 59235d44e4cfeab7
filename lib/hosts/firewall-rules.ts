import { addonMemberPorts } from "../cluster/addons.js";
import { API_SERVER_PORT, KUBELET_PORT, peerPorts, registryPorts } from "../cluster/endpoints.js";
import { isMaster } from "../cluster/node-settings.js";
import type { ClusterNetwork, Host, HostFacts, Recipe } from "../contracts/types.js";
import { digestOf } from "../digest.js";
import { keptHostSettings } from "./host-changes.js";
import { VRRP } from "./virtual-ip.js";

export interface Ports {
  /** Each is a number, or a range such as 30000-32767. */
  tcp: string[];
  udp: string[];
}

/** What one host's firewall must let through, in terms of no firewall in particular. */
export interface FirewallRules {
  ownAddresses: string[];
  members: string[];
  /** This is empty on a worker, which opens no port to masters alone. */
  masters: string[];
  podRanges: string[];
  serviceRanges: string[];
  /** These ports are open only on the host's own addresses. */
  fromAnyone: Ports;
  fromMembers: Ports;
  fromMasters: Ports;
  fromPods: Ports;
  /** The numbers of further IP protocols. Absent if there are none, which keeps the digests that hosts have stored. */
  protocolsFromMasters?: number[];
}

/** The protocol number of IP-in-IP, in which Calico and kube-router carry pods' traffic between members. */
export const IP_IN_IP = 4;

// A pod network is an app like any other, so Slipway cannot tell which of these a cluster uses.
const POD_NETWORK_PORTS: Record<string, { tcp?: number[]; udp?: number[] }> = {
  flannel: { udp: [8472, 51_820, 51_821] },
  calico: { tcp: [179, 5473], udp: [4789, 51_820, 51_821] },
  cilium: { tcp: [4240], udp: [6081, 8472, 51_871] },
};

function ports(tcp: (number | string)[], udp: (number | string)[] = []): Ports {
  const tidy = (list: (number | string)[]): string[] =>
    [...new Set(list.map(String))].sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10));
  return { tcp: tidy(tcp), udp: tidy(udp) };
}

export function firewallRulesFor(
  recipe: Recipe,
  network: ClusterNetwork,
  host: Pick<Host, "address" | "roles">,
): FirewallRules {
  const { podRanges, serviceRanges, nodePorts, secondAddresses } = network;
  const inBothFamilies = (addresses: string[]): string[] =>
    addresses.flatMap((address) => [address, secondAddresses[address] ?? ""].filter(Boolean)).sort();
  // A master that is to become a worker serves the others until it has left.
  const onMaster = <T>(list: T[]): T[] => (isMaster(host) || network.masters.includes(host.address) ? list : []);
  // A pod's call to another node arrives from the address of the pod's own node, so members get all that pods do.
  const forPods = [KUBELET_PORT, ...onMaster([API_SERVER_PORT, ...registryPorts(recipe)])];
  const ofApps = [...Object.values(POD_NETWORK_PORTS), ...addonMemberPorts(recipe)];
  const virtualIps = onMaster(network.virtualIp ? [network.virtualIp] : []);
  return {
    ownAddresses: [...inBothFamilies([host.address]), ...virtualIps],
    members: inBothFamilies(network.members),
    masters: onMaster(inBothFamilies(network.masters)),
    podRanges,
    serviceRanges,
    fromAnyone: ports([...onMaster([API_SERVER_PORT]), nodePorts], [nodePorts]),
    fromMembers: ports(
      [...forPods, ...ofApps.flatMap(({ tcp = [] }) => tcp)],
      ofApps.flatMap(({ udp = [] }) => udp),
    ),
    fromMasters: ports(onMaster(peerPorts(recipe))),
    fromPods: ports(forPods),
    ...(virtualIps.length > 0 && { protocolsFromMasters: [VRRP] }),
  };
}

/** Hosts store this digest, so that a plan can tell whose rules are out of date. */
export function firewallDigest(recipe: Recipe, rules: FirewallRules): string {
  return digestOf([rules, keptHostSettings(recipe).filter((name) => /^(firewalld|ufw)$/.test(name))]).slice(0, 16);
}

/** Returns the host's firewalls in which Slipway keeps the cluster's ports open. */
export function managedFirewalls(facts: HostFacts | undefined, recipe: Recipe): string[] {
  return (facts?.defences?.firewalls ?? []).filter((name) => !keptHostSettings(recipe).includes(name));
}
