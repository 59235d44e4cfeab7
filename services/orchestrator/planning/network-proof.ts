import { isMaster, nodeNameOf } from "../../../lib/cluster/node-settings.js";
import { hasTrait } from "../../../lib/contracts/phases.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import { addressesOf, factsAt, type Observed } from "../cluster/observed.js";
import { change, inOrder, type Work } from "./draft.js";
import { type Rules, stagesFor } from "./stage.js";

// Every node calls the same few peers, so its check costs the same in a cluster of any size. With these numbers, an
// install of up to six nodes tries every pair.
const TOUCHED_PEERS = 5;
const OTHER_PEERS = 3;

/** The members whose network check a plan catches up on, if an earlier operation ended without it. */
export type OwedProofs = "all" | string[];

/** The nodes that these stages join or change, and that therefore need a network check. */
export const nodesTouchedBy = (stages: Stage[]): string[] =>
  stages.flatMap(({ phase, hosts }) => (hasTrait(phase, "recordsNode") ? hosts : []));

/** Plans the check that pods reach DNS and each other, for the nodes that a plan touches and those that owe it. */
export class NetworkProof {
  private readonly owed: Set<string>;
  readonly isWaived: boolean;

  constructor(
    { waivedChecks }: DesiredCluster,
    private readonly recipe: Recipe,
    private readonly observed: Observed,
    /** The hosts that the cluster has once the plan has run. */
    private readonly members: Host[],
    owedProofs: OwedProofs,
  ) {
    this.isWaived = waivedChecks.includes("pod-network");
    const isOwed = (address: string): boolean =>
      Boolean(observed.hosts.get(address)?.node?.unproved) &&
      (owedProofs === "all" || owedProofs.includes(address)) &&
      !this.isDown(address);
    this.owed = new Set(addressesOf(members).filter(isOwed));
  }

  /** Marks the nodes of these stages as unproved. The mark is written with the Node's record, so a crash cannot lose it. */
  marking(stages: Stage[]): Stage[] {
    const mark = (stage: Stage): Stage => ({ ...stage, inputs: { ...stage.inputs, ...INPUT.owesProof.write(true) } });
    return stages.map((stage) => (!this.isWaived && hasTrait(stage.phase, "recordsNode") ? mark(stage) : stage));
  }

  /** Checks the touched nodes and those that owe a check, as far as `isChosen` accepts them. */
  prove(topology: Topology, touched: string[], isChosen: (host: Host) => boolean = () => true, more: Rules = {}): Work {
    if (this.isWaived) return inOrder();
    const isTouched = new Set(touched);
    const hosts = this.members.filter(
      (host) => (isTouched.has(host.address) || this.owed.has(host.address)) && isChosen(host),
    );
    const rules = { ...more, barrier: true, inputs: INPUT.peers.write(this.peersOf(hosts)) };
    return {
      stages: stagesFor(this.recipe, topology).each("prove-network", hosts, rules),
      changes: hosts
        .filter(({ address }) => !isTouched.has(address))
        .map((host) => change("prove-network", host, "an earlier operation ended without this proof")),
    };
  }

  private peersOf(touched: Host[]): string[] {
    const isTouched = new Set(touched);
    const isReady = ({ address }: Host): boolean => Boolean(this.observed.hosts.get(address)?.node?.ready);
    const others = this.members.filter((host) => !isTouched.has(host) && isReady(host) && !this.isDown(host.address));
    return [...sample(touched, TOUCHED_PEERS), ...sample(others, OTHER_PEERS)].map((host) => this.nodeNameOf(host));
  }

  private isDown(address: string): boolean {
    const { observation } = this.observed.hosts.get(address) ?? {};
    return observation !== undefined && !observation.facts;
  }

  private nodeNameOf({ address, hostname, nodeName }: Host): string {
    const facts = factsAt(this.observed, address);
    // A machine that joins again may have another name than the Node that it replaces.
    if (nodeName && (!facts || facts.joined)) return nodeName;
    return nodeNameOf(this.recipe.env, address, hostname || (facts?.hostname ?? ""));
  }
}

/** Picks one master, then workers, then other masters, since masters and workers are often in different networks. */
function sample(hosts: Host[], count: number): Host[] {
  const masters = hosts.filter(isMaster);
  return [...masters.slice(0, 1), ...hosts.filter((host) => !isMaster(host)), ...masters.slice(1)].slice(0, count);
}
