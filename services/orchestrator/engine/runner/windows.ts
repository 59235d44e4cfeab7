import pLimit, { type LimitFunction } from "p-limit";
import { slotsOfCopies } from "../../../../lib/bus/presence.js";
import type { WorkerService } from "../../../../lib/contracts/phases.js";
import { logAsWarning } from "../../../../lib/errors.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";

const SHARE = 3 / 4;

/**
 * Limits how many commands one operation has outstanding at each service. The work queue is first come, first served,
 * so an operation that filled it would keep every other waiting.
 */
export class Windows {
  private readonly limits = new Map<WorkerService, LimitFunction>();

  constructor(
    private readonly context: ServiceContext,
    private readonly pool: string,
  ) {}

  within<T>(service: WorkerService, work: () => Promise<T>): Promise<T> {
    return (this.limits.get(service) ?? this.open(service))(work);
  }

  /** Adjusts the limits to the service instances that are running now. */
  async resize(): Promise<void> {
    await Promise.all([...this.limits].map(([service, limit]) => this.fit(service, limit)));
  }

  private open(service: WorkerService): LimitFunction {
    const limit = pLimit(windowFor(this.context.settings.slots));
    this.limits.set(service, limit);
    void this.fit(service, limit);
    return limit;
  }

  /** The limit rises with each instance's answer, and falls only once all answers are in. */
  private async fit(service: WorkerService, limit: LimitFunction): Promise<void> {
    let slots = 0;
    try {
      for await (const more of slotsOfCopies(this.context.bus, service, this.pool)) {
        slots += more;
        limit.concurrency = Math.max(limit.concurrency, windowFor(slots));
      }
      if (slots > 0) limit.concurrency = windowFor(slots);
    } catch (error) {
      logAsWarning("cannot count the slots of a service", { service, pool: this.pool })(error);
    }
  }
}

const windowFor = (slots: number): number => Math.max(1, Math.floor(slots * SHARE));
