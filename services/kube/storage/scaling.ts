import { DEFAULT_STALL_SECONDS } from "../../../lib/cluster/storage-goal.js";
import type { StorageGoal, StorageJob, StorageTask } from "../../../lib/contracts/types.js";
import { failed, type ProblemFields, required, type SlipwayError } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import { withAnyApi } from "../access/cluster-api.js";
import { healthFaults, sizeFaults } from "./database/check-placement.js";
import type { Job, Store, Supervisor } from "./database/database.js";
import type { Workload } from "./database/workload.js";
import { Ledger } from "./ledger.js";
import { type OpenDatabase, withDatabase } from "./open-database.js";

// Leaders are known from heartbeats, so a healthy partition may seem to have none for a while.
const HEALTH_TIMEOUT_MS = 60_000;

export const changedMeanwhile = (message: string): SlipwayError =>
  failed({ code: "STORAGE_CHANGED", message, next: "run `slipway storage scale` again for a new plan" });

/** One step's access to a database, under the workload's lock. */
export class Scaling implements Supervisor {
  readonly workload: Workload;
  readonly store: Store;
  readonly goal: StorageGoal;
  readonly target: number;
  readonly stallMs: number;
  readonly signal: AbortSignal;

  constructor(
    readonly step: Step,
    readonly task: StorageTask,
    readonly opened: OpenDatabase,
    readonly ledger: Ledger,
  ) {
    ({ workload: this.workload, store: this.store } = opened);
    this.goal = required(task.goal, "the goal");
    this.target = this.goal.replicas;
    this.stallMs = (this.goal.stallSeconds || DEFAULT_STALL_SECONDS) * 1000;
    this.signal = step.signal;
  }

  get lastJob(): StorageJob | undefined {
    return this.ledger.record.job;
  }

  remember(job: StorageJob): Promise<void> {
    return this.ledger.save({ job });
  }

  report(status: string): void {
    this.step.report({ status });
  }

  note(line: string): void {
    this.step.note(line);
  }

  /** Throws unless the step is wanted, the lock is ours, and nobody else has resized the workload. */
  async confirm(): Promise<void> {
    const { workload, task, target } = this;
    await this.step.confirm();
    await this.ledger.save({});
    await workload.refresh();
    if (workload.set.metadata?.uid !== task.uid) throw changedMeanwhile(`${workload.title} has been recreated`);
    if (![task.replicas, target].includes(workload.replicas))
      throw changedMeanwhile(`someone has set the replicas of ${workload.title} to ${workload.replicas} meanwhile`);
  }

  async requireSafe({ kind, space: { id } }: Job): Promise<void> {
    if (kind === "leaders") return;
    let faults: ProblemFields[] = [];
    const isHealthy = async (): Promise<boolean> => {
      const placement = await this.store.read();
      const space = placement.spaces.find((each) => each.id === id);
      const tooSmall = space && kind === "drain" ? sizeFaults(space, this.target) : [];
      if (tooSmall.length > 0) throw failed(...tooSmall);
      faults = space ? healthFaults(this.workload, placement, space, this) : [];
      if (faults[0]) this.report(`waiting: ${faults[0].message}`);
      return faults.length === 0;
    };
    if (!(await this.waitFor(isHealthy, Math.min(HEALTH_TIMEOUT_MS, this.stallMs)))) throw failed(...faults);
  }

  /** Resolves to undefined once the timeout or the step's deadline has passed. */
  waitFor<T>(
    probe: () => Promise<T | undefined | false>,
    timeoutMs = Number.POSITIVE_INFINITY,
  ): Promise<T | undefined> {
    return waitFor(probe, { timeoutMs: Math.min(timeoutMs, this.step.remainingMs), signal: this.signal });
  }
}

/** Wraps work on a database as a step handler. Only the step that `begins` may find another target's record. */
export function usingStorage(
  work: (scaling: Scaling) => Promise<void>,
  { begins = false } = {},
): (step: Step) => Promise<void> {
  return async (step) => {
    const { context, command } = step;
    const task = INPUT.storageTask.read(step);
    const { workload: title, replicas: target } = required(task.goal, "the goal");
    const access = await INPUT.storageAccess.read(step);
    const holding = async (opened: OpenDatabase): Promise<void> => {
      const holder = `${command.installation}/${command.cluster}`;
      const ledger = await Ledger.take(opened.workload, holder, { target, peak: task.replicas });
      try {
        if (!begins && ledger.record.target !== target)
          throw changedMeanwhile(`a scaling of ${title} to ${ledger.record.target} replicas has begun meanwhile`);
        await work(new Scaling(step, task, opened, ledger));
      } finally {
        await ledger.close();
      }
    };
    await withAnyApi(context, { ...command, kubeconfig: access.kubeconfig }, (api) =>
      withDatabase(api, title, access, holding),
    );
  };
}
