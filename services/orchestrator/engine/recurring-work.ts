import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import type { ClusterRecord } from "../../../lib/contracts/types.js";
import { logAsWarning } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { ClusterLease } from "./cluster-lease.js";

/** Work that a server does for each cluster again and again. What it has done, it must store itself. */
export interface RecurringWork {
  /** One word, which becomes part of a lease's key. */
  name: string;
  /** For how many clusters one orchestrator does the work at once. */
  atOnce: number;
  /** Returns when the work is next due, in milliseconds since 1970, or undefined if the cluster has no such work. */
  dueAt(record: ClusterRecord): Promise<number | undefined>;
  /**
   * Does the work, and stores what makes `dueAt` return a later time. The signal aborts when the orchestrator stops, or
   * when another may have taken over. Work that dies before it has stored anything is done again.
   */
  run(record: ClusterRecord, signal: AbortSignal): Promise<void>;
}

const TICK_MS = 5_000;
/** An answer of `dueAt` is trusted for this long, unless the cluster's record changes. Failed work waits as long. */
const ASK_AGAIN_MS = 60_000;

/** Schedules one kind of work in one orchestrator. A lease for each cluster keeps out the other orchestrators. */
class Schedule {
  private readonly underWay = new Map<string, Promise<void>>();
  private readonly turns: <T>(work: () => Promise<T>) => Promise<T>;
  private resting = new Map<string, { state: string; until: number }>();

  constructor(
    private readonly context: ServiceContext,
    private readonly work: RecurringWork,
    private readonly stopping: AbortSignal,
  ) {
    this.turns = pLimit(work.atOnce);
  }

  async startDue(clusters: ClusterRecord[]): Promise<void> {
    const names = new Set(clusters.map(({ name }) => name));
    this.resting = new Map([...this.resting].filter(([name]) => names.has(name)));
    for (const record of clusters) {
      const { name } = record;
      const rest = this.resting.get(name);
      if (this.stopping.aborted) return;
      if (this.underWay.has(name) || (rest?.state === stateOf(record) && performance.now() < rest.until)) continue;
      const failed = (error: unknown): undefined => {
        if (!this.stopping.aborted)
          logAsWarning(`cannot run the scheduled ${this.work.name}`, { cluster: name })(error);
        return void this.rest(record, ASK_AGAIN_MS);
      };
      if (!(await this.isDue(record).catch(failed))) continue;
      const running = this.turns(() => this.runAlone(name)).catch(failed);
      this.underWay.set(
        name,
        running.finally(() => this.underWay.delete(name)),
      );
    }
  }

  async finish(): Promise<void> {
    await Promise.all(this.underWay.values());
  }

  private async isDue(record: ClusterRecord): Promise<boolean> {
    const leftMs = ((await this.work.dueAt(record)) ?? Number.POSITIVE_INFINITY) - Date.now();
    if (leftMs > 0) this.rest(record, Math.min(leftMs, ASK_AGAIN_MS));
    return leftMs <= 0;
  }

  private rest(record: ClusterRecord, forMs: number): void {
    this.resting.set(record.name, { state: stateOf(record), until: performance.now() + forMs });
  }

  private async runAlone(name: string): Promise<void> {
    if (this.stopping.aborted) return;
    const { records } = this.context;
    // A sweep waits for every lease that it finds, and tells one from the next by this id.
    const lease = await ClusterLease.take(records.workLeases(this.work.name), name, randomUUID());
    if (!lease) return;
    // AbortSignal.any would leave an entry on the long-lived signal for each run.
    const ending = new AbortController();
    const stop = (): void => ending.abort();
    for (const signal of [this.stopping, lease.lost]) signal.addEventListener("abort", stop);
    try {
      // Another orchestrator may have done the work, or the cluster may have gone, while this one waited for its turn.
      const record = await records.clusters.get(name);
      if (record && (await this.isDue(record)) && !this.stopping.aborted) await this.work.run(record, ending.signal);
    } finally {
      this.stopping.removeEventListener("abort", stop);
      await lease.release();
    }
  }
}

const stateOf = ({ specRef, lastOperation }: ClusterRecord): string => `${specRef} ${lastOperation}`;

/** Runs whatever is due until the returned function is called, which aborts the running work and waits for it. */
export function startRecurringWork(
  context: ServiceContext,
  works: RecurringWork[],
  tickMs: number = TICK_MS,
): () => Promise<void> {
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const schedules = works.map((work) => new Schedule(context, work, signal));
  const tick = async (): Promise<void> => {
    const clusters = await context.records.clusters.list();
    await Promise.all(schedules.map((schedule) => schedule.startDue(clusters)));
  };
  const loop = async (): Promise<void> => {
    while (await delay(Math.min(tickMs, TICK_MS), works.length > 0, { signal, ref: false }).catch(() => false))
      await tick().catch(logAsWarning("cannot look for due work"));
  };
  const looping = loop();
  return async () => {
    stopping.abort();
    await looping;
    await Promise.all(schedules.map((schedule) => schedule.finish()));
  };
}
