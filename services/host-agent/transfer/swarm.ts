import { EventEmitter, once } from "node:events";

const SERVED_AT_ONCE = 2;
const FAILURES_TO_GIVE_UP = 2;
const PATIENCE_MS = 30_000;

export interface Ways<Peer> {
  fromAgent(): Promise<void>;
  /** False if it did not work, for whatever reason. */
  fromPeer(peer: Peer): Promise<boolean>;
}

interface Member<Peer> {
  peer: Peer;
  lacks: Set<string>;
  holds: Set<string>;
  serving: number;
  /** The layer that the agent is sending it. */
  seeding?: string;
}

/** The hosts that are getting an image at one time. Each layer goes from the agent to one, and then from host to host. */
export class Swarm<Peer> {
  private readonly members = new Set<Member<Peer>>();
  private readonly changes: EventEmitter = new EventEmitter().setMaxListeners(0);
  /** Failed transfers between hosts, less those that worked. */
  private failures = 0;

  get isEmpty(): boolean {
    return this.members.size === 0;
  }

  join(peer: Peer, layers: string[]): Member<Peer> {
    const member = { peer, lacks: new Set(layers), holds: new Set<string>(), serving: 0 };
    this.members.add(member);
    return member;
  }

  leave(member: Member<Peer>): void {
    this.members.delete(member);
    this.changes.emit("change");
  }

  /** Gives whether the host should keep the layer for others. */
  async obtain(member: Member<Peer>, layer: string, ways: Ways<Peer>, signal: AbortSignal): Promise<boolean> {
    try {
      const source = member.lacks.has(layer) ? await this.claimSource(member, layer, signal) : undefined;
      if (!(source && (await this.copy(source, ways)))) {
        member.seeding = layer;
        await ways.fromAgent();
      }
      member.lacks.delete(layer);
      const isWanted = this.isWorking && [...this.members].some(({ lacks }) => lacks.has(layer));
      member.holds[isWanted ? "add" : "delete"](layer);
      return isWanted;
    } finally {
      member.seeding = undefined;
      this.changes.emit("change");
    }
  }

  private get isWorking(): boolean {
    return this.failures < FAILURES_TO_GIVE_UP;
  }

  /** Undefined means the agent. It serves one more host each time the wait doubles, so a slow one cannot hold all up. */
  private async claimSource(
    member: Member<Peer>,
    layer: string,
    signal: AbortSignal,
  ): Promise<Member<Peer> | undefined> {
    for (const began = Date.now(); this.isWorking; ) {
      const all = [...this.members];
      const holders = all.filter(({ holds }) => holds.has(layer));
      const free = holders.sort((a, b) => a.serving - b.serving).find(({ serving }) => serving < SERVED_AT_ONCE);
      if (free) {
        free.serving++;
        return free;
      }
      const sources = holders.length + all.filter(({ seeding }) => seeding === layer).length;
      if (sources <= Math.log2(1 + (Date.now() - began) / PATIENCE_MS)) break;
      const timer = setTimeout(() => this.changes.emit("change"), PATIENCE_MS).unref();
      await once(this.changes, "change", { signal }).finally(() => clearTimeout(timer));
    }
    member.seeding = layer;
    return undefined;
  }

  private async copy(source: Member<Peer>, ways: Ways<Peer>): Promise<boolean> {
    const hasWorked = await ways.fromPeer(source.peer).finally(() => source.serving--);
    this.failures += hasWorked ? -1 : 1;
    // It may be the source that is at fault.
    if (!hasWorked) source.holds.clear();
    this.changes.emit("change");
    return hasWorked;
  }
}
