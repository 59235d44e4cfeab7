import { type Document, documentOf, isDocument, part } from "../../../lib/cluster/kubeadm-settings.js";
import { isMaster, isSpare } from "../../../lib/cluster/node-settings.js";
import { parseRanges } from "../../../lib/cluster/ranges.js";
import type { ClusterNetwork } from "../../../lib/contracts/types.js";
import { factsOf, type Observed } from "../cluster/observed.js";
import { liveSettingsOf } from "../workflows/rollout/check-rollout.js";
import { addressesOf, type Draft } from "./draft.js";

const DEFAULT_NODE_PORTS = "30000-32767";

/** kubeadm's v1beta3 has the flags as a map, and v1beta4 as a list. The API server takes FIRST-LAST or FIRST+COUNT. */
function nodePortsIn(settings: Document): string {
  const { extraArgs = {} } = part(settings, "apiServer");
  const flags = Array.isArray(extraArgs)
    ? Object.fromEntries(extraArgs.filter(isDocument).map(({ name, value }) => [name, value]))
    : extraArgs;
  const range = isDocument(flags) ? String(flags["service-node-port-range"]).trim() : "";
  const [, first, sign, second] = /^(\d+)([-+])(\d+)$/.exec(range) ?? [];
  if (!first) return DEFAULT_NODE_PORTS;
  return `${Number(first)}-${Number(second) + (sign === "+" ? Number(first) : 0)}`;
}

/** A restore does not ask the API, and takes the workers that do not answer to be members still. */
function membersWithoutApi({ plan, hostsToRecord }: Draft, observed: Observed): string[] {
  const isSilent = (address: string): boolean => !observed.hosts.get(address)?.observation?.facts;
  const silentWorkers = hostsToRecord.filter((host) => !isMaster(host) && !isSpare(host) && isSilent(host.address));
  return [...plan.stages.flatMap(({ hosts }) => hosts), ...addressesOf(silentWorkers)];
}

/** The cluster's hosts and ranges once `arriving` have joined, and before any host has left. */
export function clusterNetworkOf(draft: Draft, observed: Observed, arriving: string[]): ClusterNetwork {
  const { plan, recipe } = draft;
  const { live, hosts } = observed;
  const nodes = live?.nodes.filter(({ address }) => address) ?? [];
  const members = [
    ...new Set([...(live ? addressesOf(nodes) : membersWithoutApi(draft, observed)), ...arriving]),
  ].sort();
  const controlPlanes = new Set(addressesOf(nodes.filter(({ controlPlane }) => controlPlane)));
  const masters = members.filter(
    (address) => controlPlanes.has(address) || isMaster(plan.hosts[address] ?? { roles: [] }),
  );

  const wanted = documentOf(recipe, "ClusterConfiguration");
  const running = live ? liveSettingsOf(live) : {};
  // An adopted cluster has ranges and flags that its Clusterfile does not repeat.
  const networking = { ...part(wanted, "networking"), ...part(running, "networking") };
  const ranges = (text: unknown): string[] => parseRanges(String(text ?? ""))?.map((range) => range.text) ?? [];
  const podRanges = ranges(networking.podSubnet ?? "");
  const [wantedPorts, runningPorts] = [nodePortsIn(wanted), nodePortsIn(running)];

  const secondAddresses = Object.fromEntries(nodes.map(({ address, secondAddress }) => [address, secondAddress]));
  for (const address of members) {
    const host = hosts.get(address);
    secondAddresses[address] ||= (host && factsOf(host)?.defences?.secondAddress) ?? "";
  }
  return {
    members,
    masters,
    secondAddresses: podRanges.length > 1 ? secondAddresses : {},
    podRanges,
    serviceRanges: ranges(networking.serviceSubnet),
    nodePorts: live?.state?.adopted !== false && wantedPorts === DEFAULT_NODE_PORTS ? runningPorts : wantedPorts,
  };
}
