import ipaddr from "ipaddr.js";
import { networkingOf } from "../../../../lib/cluster/kubeadm-settings.js";
import { parseRanges } from "../../../../lib/cluster/ranges.js";
import type { NetworkUse, Recipe } from "../../../../lib/contracts/types.js";
import type { Findings } from "../findings.js";
import { factsOf, liveSettingsOf, type Observed, type SeenHost } from "../observed.js";

type Setting = "podSubnet" | "serviceSubnet";

const OWNERS: Record<Setting, string> = { podSubnet: "pods'", serviceSubnet: "Services'" };
const SUGGESTIONS: Record<Setting, string[]> = {
  podSubnet: ["10.244.0.0/16", "172.28.0.0/16", "192.168.128.0/17"],
  serviceSubnet: ["10.112.0.0/22", "172.29.0.0/22", "192.168.120.0/22"],
};
// The interfaces of pod networks, kube-proxy and NodeLocal DNS, which a host may keep from an earlier cluster.
const CLUSTER_LINKS =
  /^(cni0|flannel.*|cali.*|vxlan(-v6)?\.calico|tunl0|cilium_.*|lxc\w{12}|weave|antrea-gw0|ovn0|kube-(ipvs0|bridge|dummy-if)|nodelocaldns)$/;
const CLUSTER_DNS_OFFSET = 10;
const EXAMPLES_AT_MOST = 3;

const lengthOf = (range: string): number => ipaddr.parseCIDR(range)[1];

function covers(outer: string, inner: string): boolean {
  const [[first, bits], [second, innerBits]] = [ipaddr.parseCIDR(outer), ipaddr.parseCIDR(inner)];
  return first.kind() === second.kind() && bits <= innerBits && second.match(first, bits);
}

function isClusterDns({ kind, range }: NetworkUse, services: string): boolean {
  const [address, first] = [range, services].map((text) => ipaddr.parseCIDR(text)[0].toByteArray());
  const expected = first?.map((byte, index) => (index === first.length - 1 ? byte + CLUSTER_DNS_OFFSET : byte));
  return kind === "resolver" && String(address) === String(expected);
}

/**
 * The networks and servers that the range would cut the host off from. A wider route, such as the default route, is no
 * collision. Nor is a route to the whole of the Services' range, which a host without a default route must have.
 */
function collisions(uses: NetworkUse[], setting: Setting, range: string): NetworkUse[] {
  const inside = uses.filter((use) => covers(range, use.range));
  if (setting === "podSubnet") return inside;
  return inside.filter(
    (use) => !isClusterDns(use, range) && (use.kind !== "route" || lengthOf(use.range) > lengthOf(range)),
  );
}

function describe(uses: NetworkUse[]): string {
  const texts = uses.map(({ kind, range, link }) => {
    if (kind === "resolver") return `its name server ${range.split("/")[0]}`;
    if (kind === "address") return `its address ${range.split("/")[0]} on ${link}`;
    return `its ${kind === "network" ? "network" : "route to"} ${range}${link && ` on ${link}`}`;
  });
  const distinct = [...new Set(texts)];
  const more = distinct.length - EXAMPLES_AT_MOST;
  return `${distinct.slice(0, EXAMPLES_AT_MOST).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

function rangesOf(recipe: Recipe, { live }: Observed): [Setting, string][] {
  const networking = networkingOf(recipe, liveSettingsOf(live));
  return (["podSubnet", "serviceSubnet"] as const).flatMap((setting) =>
    (parseRanges(String(networking[setting] ?? "")) ?? []).map(({ text }): [Setting, string] => [setting, text]),
  );
}

/** Compares the pods' and the Services' ranges with the addresses, routes and name servers of the hosts that join. */
export function checkRanges(
  recipe: Recipe,
  observed: Observed,
  { joining, isRestore }: { joining: SeenHost[]; isRestore: boolean },
  findings: Findings,
): void {
  const hosts = [...observed.hosts.values()];
  const members = new Set([...observed.hosts.keys(), ...(observed.live?.nodes ?? []).map(({ address }) => address)]);
  const isClusters = ({ link, gateway }: NetworkUse): boolean => CLUSTER_LINKS.test(link) || members.has(gateway);
  const usesOf = (host: SeenHost): NetworkUse[] => host.probe?.network?.uses.filter((use) => !isClusters(use)) ?? [];
  const ranges = rangesOf(recipe, observed);
  const isNew = !observed.live && !isRestore;

  const advice = (setting: Setting, range: string): string => {
    if (!isNew)
      return "a cluster's ranges cannot change: take these off the host, or waive the check if it can do without them";
    const taken = [...hosts.flatMap(usesOf).map((use) => use.range), ...ranges.map(([, text]) => text)];
    const candidates = range.includes(":") ? [] : SUGGESTIONS[setting];
    const free = candidates.find((each) => !taken.some((other) => covers(each, other)));
    return `set networking.${setting} in a ClusterConfiguration document to another range${free ? `, such as ${free}` : ""}`;
  };

  // A host that an earlier attempt claimed passed this check then, and may have the pod network's routes by now.
  const unmarked = joining.filter((host) => !factsOf(host)?.owner);
  for (const [setting, range] of ranges) {
    const next = advice(setting, range);
    // A restore must go ahead, and a cluster whose members have the same collision evidently works with it.
    const isAccepted =
      isRestore || hosts.some((host) => factsOf(host)?.joined && collisions(usesOf(host), setting, range).length > 0);
    for (const host of unmarked) {
      const problem = { check: "ranges", code: "RANGE_IN_USE", host: host.address, next };
      const name = `the ${OWNERS[setting]} range ${range}`;
      const found = collisions(usesOf(host), setting, range);
      const around = usesOf(host).filter((use) => use.kind === "network" && covers(use.range, range));
      if (found.length > 0 && !isAccepted) findings.unfit({ ...problem, message: `${name} holds ${describe(found)}` });
      else if (found.length > 0) findings.warn({ ...problem, message: `${name} holds ${describe(found)}` });
      else if (around.length > 0) findings.warn({ ...problem, message: `${name} is a part of ${describe(around)}` });
    }
  }
}
