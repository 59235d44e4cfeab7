import { EventEmitter, once } from "node:events";

const SERVED_AT_ONCE = 2;
const FAILURES_TO_GIVE_UP = 2;
const PATIENCE_MS = 30_000;

export interface LayerSources<Peer> {
  fromAgent(): Promise<void>;
  /** Returns false if the transfer failed for any reason. */
  fromPeer(peer: Peer): Promise<boolean>;
}

interface Member<Peer> {
  peer: Peer;
  lacks: Set<string>;
  holds: Set<string>;
  serving: number;
  /** The layer that the agent is sending to this host. */
  seeding?: string;
}

/** The hosts that receive an image together. The agent sends each layer to one host, and the hosts pass it on. */
export class Swarm<Peer> {
  private readonly members = new Set<Member<Peer>>();
  private readonly changes: EventEmitter = new EventEmitter().setMaxListeners(0);
  /** The number of failed transfers between hosts, minus the number of successful ones. */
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

  /** Gets the layer to the member, and returns whether the member should keep it for other hosts. */
  async obtain(
    member: Member<Peer>,
    layer: string,
    sources: LayerSources<Peer>,
    signal: AbortSignal,
  ): Promise<boolean> {
    try {
      const source = member.lacks.has(layer) ? await this.claimSource(member, layer, signal) : undefined;
      if (!(source && (await this.copy(source, sources)))) {
        member.seeding = layer;
        await sources.fromAgent();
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

  /**
   * Waits for a host that can serve the layer. Returns undefined if the agent should send it. The agent serves one more
   * host each time the wait doubles, so that one slow host cannot delay all the others.
   */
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
      const sourceCount = holders.length + all.filter(({ seeding }) => seeding === layer).length;
      if (sourceCount <= Math.log2(1 + (Date.now() - began) / PATIENCE_MS)) break;
      const timer = setTimeout(() => this.changes.emit("change"), PATIENCE_MS).unref();
      await once(this.changes, "change", { signal }).finally(() => clearTimeout(timer));
    }
    member.seeding = layer;
    return undefined;
  }

  private async copy(source: Member<Peer>, sources: LayerSources<Peer>): Promise<boolean> {
    const hasWorked = await sources.fromPeer(source.peer).finally(() => source.serving--);
    this.failures += hasWorked ? -1 : 1;
    // The source may have caused the failure, so no other host is sent to it.
    if (!hasWorked) source.holds.clear();
    this.changes.emit("change");
    return hasWorked;
  }
}
