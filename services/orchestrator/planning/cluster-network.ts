import { type Document, documentOf, isDocument, mapAt, networkingOf } from "../../../lib/cluster/kubeadm-settings.js";
import { isMaster, isSpare } from "../../../lib/cluster/node-settings.js";
import { parseRanges } from "../../../lib/cluster/ranges.js";
import { hasTrait, type PhaseTrait } from "../../../lib/contracts/phases.js";
import type { ClusterNetwork, Host, Stage } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import { addressesOf, factsAt, liveSettingsOf, type Observed } from "../cluster/observed.js";
import { virtualIpInUse } from "../cluster/virtual-ip.js";
import type { Draft } from "./draft.js";
import type { WorkflowTrait } from "./workflow.js";

const DEFAULT_NODE_PORTS = "30000-32767";

/** kubeadm's v1beta3 has the flags as a map, and v1beta4 as a list. The API server takes FIRST-LAST or FIRST+COUNT. */
function nodePortsIn(settings: Document): string {
  const { extraArgs = {} } = mapAt(settings, "apiServer");
  const flags = Array.isArray(extraArgs)
    ? Object.fromEntries(extraArgs.filter(isDocument).map(({ name, value }) => [name, value]))
    : extraArgs;
  const range = isDocument(flags) ? String(flags["service-node-port-range"]).trim() : "";
  const [, first, sign, second] = /^(\d+)([-+])(\d+)$/.exec(range) ?? [];
  if (!first) return DEFAULT_NODE_PORTS;
  return `${Number(first)}-${Number(second) + (sign === "+" ? Number(first) : 0)}`;
}

/** A restore does not ask the API, and assumes that the workers which do not answer are still members. */
function membersWithoutApi({ plan, hostsToRecord }: Draft, observed: Observed): string[] {
  const workers = addressesOf(hostsToRecord.filter((host) => !isMaster(host) && !isSpare(host)));
  return [...plan.stages.flatMap(({ hosts }) => hosts), ...workers.filter((address) => !factsAt(observed, address))];
}

/** The cluster's hosts and ranges once `arriving` have joined, and before any host has left. */
function clusterNetworkOf(draft: Draft, observed: Observed, arriving: string[]): ClusterNetwork {
  const { plan, recipe } = draft;
  const { live } = observed;
  const nodes = live?.nodes.filter(({ address }) => address) ?? [];
  const members = [
    ...new Set([...(live ? addressesOf(nodes) : membersWithoutApi(draft, observed)), ...arriving]),
  ].sort();
  const controlPlanes = new Set(addressesOf(nodes.filter(({ controlPlane }) => controlPlane)));
  const masters = members.filter(
    (address) => controlPlanes.has(address) || isMaster(plan.hosts[address] ?? { roles: [] }),
  );

  const wanted = documentOf(recipe, "ClusterConfiguration");
  const running = liveSettingsOf(live);
  const networking = networkingOf(recipe, running);
  const ranges = (text: unknown): string[] => parseRanges(String(text ?? ""))?.map((range) => range.text) ?? [];
  const podRanges = ranges(networking.podSubnet ?? "");
  const [wantedPorts, runningPorts] = [nodePortsIn(wanted), nodePortsIn(running)];

  const secondAddresses = Object.fromEntries(nodes.map(({ address, secondAddress }) => [address, secondAddress]));
  for (const address of members) secondAddresses[address] ||= factsAt(observed, address)?.defences?.secondAddress ?? "";
  return {
    members,
    masters,
    secondAddresses: podRanges.length > 1 ? secondAddresses : {},
    podRanges,
    serviceRanges: ranges(networking.serviceSubnet),
    nodePorts: live?.state?.adopted !== false && wantedPorts === DEFAULT_NODE_PORTS ? runningPorts : wantedPorts,
  };
}

/** What the steps for host networking and for firewalls both need to know of a workflow's plan. */
export interface PlanSurroundings {
  desired: DesiredCluster;
  observed: Observed;
  traits: WorkflowTrait[];
  /** The hosts that the plan joins or adopts. */
  arriving: Host[];
  network: ClusterNetwork;
}

export const hostsOf = ({ plan }: Draft, { hosts }: Stage): Host[] =>
  hosts.map((address) => required(plan.hosts[address], address));

/** The hosts of the plan's stages whose phases have this trait, once for each such stage. */
export const hostsInPhasesWith = (draft: Draft, trait: PhaseTrait): Host[] =>
  draft.plan.stages.flatMap((stage) => (hasTrait(stage.phase, trait) ? hostsOf(draft, stage) : []));

export function surroundingsOf(
  draft: Draft,
  desired: DesiredCluster,
  observed: Observed,
  traits: WorkflowTrait[],
): PlanSurroundings {
  const arriving = hostsInPhasesWith(draft, "claimsHost");
  const { cluster, api } = draft.recipe;
  const virtualIp = traits.includes("setsVirtualIp")
    ? api?.virtualIp
    : virtualIpInUse(cluster, observed, api?.virtualIp);
  const network = { ...clusterNetworkOf(draft, observed, addressesOf(arriving)), ...(virtualIp && { virtualIp }) };
  return { desired, observed, traits, arriving, network };
}
