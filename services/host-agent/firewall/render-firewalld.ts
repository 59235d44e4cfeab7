import { isIpv6 } from "../../../lib/clusterfile/addresses.js";
import { type FirewallRules, IP_IN_IP, type Ports } from "../../../lib/hosts/firewall-rules.js";

/** A firewalld rich rule that accepts traffic. It has at least one address, which determines its IP family. */
interface RichRule {
  source?: string;
  destination?: string;
  service?: string;
}

interface Policy {
  name: string;
  /** A policy with a negative priority is tried before the zones' rules, and one with a positive priority after them. */
  priority: number;
  egress: "HOST" | "ANY";
  rules: RichRule[];
}

export interface FirewalldConfig {
  /** The content of each file, by its path below /etc/firewalld. */
  files: Record<string, string>;
  /** The same rules as list_firewalld_runtime prints them, so that they can be changed without a reload. */
  runtimeRules: string[];
}

const familyOf = ({ source, destination = "" }: RichRule): string => (isIpv6(source ?? destination) ? "ipv6" : "ipv4");

/** firewalld's XML and its rich language spell these elements in the same way. */
function elementsOf({ source, destination, service }: RichRule): string[] {
  return [
    ...(source ? [`source address="${source}"`] : []),
    ...(destination ? [`destination address="${destination}"`] : []),
    ...(service ? [`service name="slipway-${service}"`] : []),
    "accept",
  ];
}

function renderDocument(opening: string, lines: string[]): string {
  const description = "<description>Written by Slipway, which removes it when the host leaves.</description>";
  const body = [description, ...lines].map((line) => `  ${line}\n`).join("");
  return `<?xml version="1.0" encoding="utf-8"?>\n<${opening}>\n${body}</${opening.split(" ")[0]}>\n`;
}

function renderService(ports: Ports, ...more: string[]): string {
  const lines = (["tcp", "udp"] as const).flatMap((protocol) =>
    ports[protocol].map((port) => `<port port="${port}" protocol="${protocol}"/>`),
  );
  return renderDocument("service", [...lines, ...more]);
}

function renderPolicy({ priority, egress, rules }: Policy): string {
  return renderDocument(`policy priority="${priority}" target="CONTINUE"`, [
    '<ingress-zone name="ANY"/>',
    `<egress-zone name="${egress}"/>`,
    ...rules.map((rule) => `<rule family="${familyOf(rule)}"><${elementsOf(rule).join("/><")}/></rule>`),
  ]);
}

function policiesOf({ ownAddresses, members, masters, podRanges, serviceRanges }: FirewallRules): Policy[] {
  const between = (sources: string[], destinations: string[]): RichRule[] =>
    sources.flatMap((source) =>
      destinations.filter((each) => isIpv6(each) === isIpv6(source)).map((destination) => ({ source, destination })),
    );
  const input = [
    ...members.map((source) => ({ source, service: "members" })),
    ...masters.map((source) => ({ source, service: "masters" })),
    ...podRanges.map((source) => ({ source, service: "pods" })),
    // In IPVS mode, Services' addresses are the host's own.
    ...between(podRanges, serviceRanges),
  ];
  // firewalld itself forwards what kube-proxy has redirected from a NodePort.
  const forward = [...podRanges.map((source) => ({ source })), ...between(members, podRanges)];
  const forAnyone = ownAddresses.map((destination) => ({ destination, service: "public" }));
  return [
    { name: "slipway-input", priority: -100, egress: "HOST", rules: input },
    { name: "slipway-forward", priority: -100, egress: "ANY", rules: forward },
    { name: "slipway-public", priority: 100, egress: "HOST", rules: forAnyone },
  ];
}

/**
 * Slipway adds its own policies and leaves the administrator's zones untouched. Each host gets a rule instead of an
 * ipset entry: once any ipset exists, firewalld rejects direct rules on a host that lacks the `ipset` program.
 */
export function renderFirewalld(rules: FirewallRules): FirewalldConfig {
  const policies = policiesOf(rules);
  const protocolsFromMasters = (rules.protocolsFromMasters ?? []).map((number) => `<protocol value="${number}"/>`);
  return {
    files: {
      "services/slipway-public.xml": renderService(rules.fromAnyone),
      "services/slipway-members.xml": renderService(rules.fromMembers, `<protocol value="${IP_IN_IP}"/>`),
      "services/slipway-masters.xml": renderService(rules.fromMasters, ...protocolsFromMasters),
      "services/slipway-pods.xml": renderService(rules.fromPods),
      ...Object.fromEntries(policies.map((policy) => [`policies/${policy.name}.xml`, renderPolicy(policy)])),
    },
    runtimeRules: policies.flatMap(({ name, rules: own }) =>
      own.map((rule) => `--policy=${name}\trich-rule=rule family="${familyOf(rule)}" ${elementsOf(rule).join(" ")}`),
    ),
  };
}
