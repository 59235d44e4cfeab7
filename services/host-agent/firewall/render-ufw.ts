import { isIpv6 } from "../../../lib/clusterfile/addresses.js";
import { type FirewallRules, IP_IN_IP, type Ports } from "../../../lib/hosts/firewall-rules.js";

const PROTOCOLS = ["tcp", "udp"] as const;

const withColon = (port: string): string => port.replace("-", ":");

const portMatches = (ports: Ports): string[] =>
  PROTOCOLS.filter((protocol) => ports[protocol].length > 0).map(
    (protocol) => `-p ${protocol} -m multiport --dports ${ports[protocol].map(withColon).join()}`,
  );

/**
 * Renders the ufw application profile of the ports that are open to anyone. It shows in `ufw status` as an ordinary
 * rule.
 */
export function renderUfwProfile({ fromAnyone }: FirewallRules): string {
  const ports = PROTOCOLS.flatMap((protocol) => fromAnyone[protocol].map((port) => `${withColon(port)}/${protocol}`));
  const description = "Written by Slipway, which removes it when the host leaves";
  return `[slipway]\ntitle=Kubernetes API and NodePorts\ndescription=${description}\nports=${ports.join("|")}\n`;
}

/**
 * Renders iptables-restore lines for one address family, or nothing if the cluster does not use that family. Slipway
 * uses its own chains, because the `ufw` command takes one host per call and cannot match redirected traffic.
 */
export function renderUfwChains(rules: FirewallRules, ipv6: boolean): string {
  const ofFamily = (addresses: string[]): string[] => addresses.filter((each) => isIpv6(each) === ipv6);
  const [members, masters, pods] = [ofFamily(rules.members), ofFamily(rules.masters), ofFamily(rules.podRanges)];
  if (members.length + pods.length === 0) return "";
  const accept = (match: string): string => `${match} -j ACCEPT`;
  const protocolsFromMasters = (rules.protocolsFromMasters ?? []).map((number) => `-p ${number}`);
  const chains: Record<string, string[]> = {
    "slipway-input": [
      ...members.map((address) => `-s ${address} -j slipway-members`),
      ...masters.map((address) => `-s ${address} -j slipway-masters`),
      ...pods.map((range) => `-s ${range} -j slipway-pods`),
    ],
    "slipway-members": [...portMatches(rules.fromMembers), `-p ${IP_IN_IP}`].map(accept),
    "slipway-masters": [...portMatches(rules.fromMasters), ...protocolsFromMasters].map(accept),
    // In IPVS mode, Services' addresses are the host's own.
    "slipway-pods": [
      ...portMatches(rules.fromPods),
      ...ofFamily(rules.serviceRanges).map((range) => `-d ${range}`),
    ].map(accept),
    "slipway-forward": pods
      .flatMap((range) => [`-s ${range}`, ...members.map((address) => `-s ${address} -d ${range}`)])
      .map(accept),
    // This accepts the traffic that kube-proxy has redirected from a NodePort.
    "slipway-redirected": pods.map((range) => accept(`-d ${range} -m conntrack --ctstate DNAT`)),
  };
  return [
    ...Object.keys(chains).map((chain) => `:${chain} - [0:0]`),
    ...Object.entries(chains).flatMap(([chain, lines]) => lines.map((line) => `-A ${chain} ${line}`)),
  ].join("\n");
}
