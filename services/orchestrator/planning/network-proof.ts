import { isMaster, nodeNameOf } from "../../../lib/cluster/node-settings.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { INPUTS } from "../../../lib/steps/inputs.js";
import type { Intent, Workflow } from "../cluster/desired-cluster.js";
import type { Observed } from "../cluster/observed.js";
import { addressesOf, change, inTurn, type Work } from "./draft.js";
import { stagesFor } from "./stage.js";

// Every node calls the same few peers, so its proof costs the same in a cluster of any size.
// With these, an install of up to six nodes tries every pair.
const TOUCHED_PEERS = 5;
const OTHER_PEERS = 3;
const PROVES_ALL_OWED: Workflow[] = ["apply", "upgrade", "rollback", "surge-up"];
/** The phases that write a Node's record. The mark is written with it, so no kill can come between the two. */
const RECORDING_PHASES = ["node-settings", "end-turn"];

/** Plans the proof for the nodes that a plan touches, and for those whose proof an earlier operation still owes. */
export class NetworkProof {
  private readonly due = new Set<string>();
  private readonly owed: Set<string>;
  private readonly isWaived: boolean;

  constructor(
    { workflow, listed, waivedChecks }: Intent,
    private readonly recipe: Recipe,
    private readonly observed: Observed,
    /** The hosts that the cluster has once the plan has run. */
    private readonly members: Host[],
  ) {
    this.isWaived = waivedChecks.includes("pod-network");
    const named = new Set(workflow === "scale-up" ? addressesOf(listed) : []);
    const isOwed = (address: string): boolean =>
      Boolean(observed.hosts.get(address)?.node?.unproved) &&
      (PROVES_ALL_OWED.includes(workflow) || named.has(address)) &&
      !this.isDown(address);
    this.owed = new Set(addressesOf(members).filter(isOwed));
  }

  /** The same work, whose nodes now stay marked until they are proved. `also` are proved even if it does not touch them. */
  after({ stages, changes }: Work, also: string[] = []): Work {
    if (this.isWaived || stages.length === 0) return { stages, changes };
    const mark = (stage: Stage): Stage => {
      if (!RECORDING_PHASES.includes(stage.phase)) return stage;
      for (const address of stage.hosts) this.due.add(address);
      return { ...stage, inputs: { ...stage.inputs, [INPUTS.owesProof]: "true" } };
    };
    for (const address of also) this.due.add(address);
    return { stages: stages.map(mark), changes };
  }

  /** For the nodes that are due and not proved yet, but for those that are to wait for a later call. */
  prove(topology: Topology, waits: (host: Host) => boolean = () => false): Work {
    if (this.isWaived) return inTurn();
    const hosts = this.members.filter(
      (host) => (this.due.has(host.address) || this.owed.has(host.address)) && !waits(host),
    );
    const changes = hosts
      .filter(({ address }) => !this.due.has(address))
      .map((host) => change("prove-network", host, "an earlier operation ended without this proof"));
    for (const { address } of hosts) {
      this.due.delete(address);
      this.owed.delete(address);
    }
    const inputs = { [INPUTS.peers]: this.peersOf(hosts).join() };
    return {
      stages: stagesFor(this.recipe, topology).each("prove-network", hosts, { barrier: true, inputs }),
      changes,
    };
  }

  private peersOf(touched: Host[]): string[] {
    const isTouched = new Set(touched);
    const others = this.members.filter(
      (host) =>
        !isTouched.has(host) && this.observed.hosts.get(host.address)?.node?.ready && !this.isDown(host.address),
    );
    return [...sample(touched, TOUCHED_PEERS), ...sample(others, OTHER_PEERS)].map((host) => this.nodeNameOf(host));
  }

  private isDown(address: string): boolean {
    const { observation } = this.observed.hosts.get(address) ?? {};
    return observation !== undefined && !observation.facts;
  }

  private nodeNameOf({ address, hostname, nodeName }: Host): string {
    const facts = this.observed.hosts.get(address)?.observation?.facts;
    // A machine that joins anew may have another name than the Node that it replaces.
    if (nodeName && (!facts || facts.joined)) return nodeName;
    return nodeNameOf(this.recipe.env, address, hostname || (facts?.hostname ?? ""));
  }
}

/** One master, and then workers before the other masters, since the two are often in different networks. */
function sample(hosts: Host[], count: number): Host[] {
  const masters = hosts.filter(isMaster);
  return [...masters.slice(0, 1), ...hosts.filter((host) => !isMaster(host)), ...masters.slice(1)].slice(0, count);
}
