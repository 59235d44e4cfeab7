import type { Subscription } from "nats";

/** The links that one copy of a service offers, and the calls that it is answering. */
export class LinkDesk {
  private readonly offers: Subscription[] = [];
  private readonly calls = new Set<Promise<void>>();

  offer(subscription: Subscription): void {
    this.offers.push(subscription);
  }

  track(call: Promise<void>): void {
    const tracked = call.finally(() => this.calls.delete(tracked));
    this.calls.add(tracked);
  }

  /** Leaves new calls to the other copies. Tunnels are not waited for: they reopen through another. */
  async drain(): Promise<void> {
    for (const offer of this.offers) offer.unsubscribe();
    while (this.calls.size > 0) await Promise.all(this.calls);
  }
}
