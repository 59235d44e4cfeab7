import pLimit, { type LimitFunction } from "p-limit";
import { countSlots } from "../../../lib/bus/presence.js";
import type { WorkerService } from "../../../lib/bus/subjects.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

const SHARE = 3 / 4;

/**
 * How many commands one operation may have out at once, for each service. The work queue is first come, first served,
 * so an operation that filled it would keep every other waiting.
 */
export class Windows {
  private readonly limits = new Map<WorkerService, LimitFunction>();

  constructor(
    private readonly context: ServiceContext,
    private readonly pool: string,
  ) {}

  within<T>(service: WorkerService, work: () => Promise<T>): Promise<T> {
    const limit = this.limits.get(service) ?? pLimit(windowFor(this.context.settings.slots));
    this.limits.set(service, limit);
    return limit(work);
  }

  /** Follows the copies that join and leave. */
  async resize(): Promise<void> {
    const resize = async ([service, limit]: [WorkerService, LimitFunction]): Promise<void> => {
      const slots = await countSlots(this.context.bus, service, this.pool).catch(() => 0);
      if (slots > 0) limit.concurrency = windowFor(slots);
    };
    await Promise.all([...this.limits].map(resize));
  }
}

const windowFor = (slots: number): number => Math.max(1, Math.floor(slots * SHARE));
