import pLimit, { type LimitFunction } from "p-limit";
import type { OperationState, Stage } from "../../../../lib/contracts/types.js";
import type { Journal } from "../journal/journal.js";
import { stepId } from "../journal/progress.js";
import { StepRunner, type StepRunnerParts } from "./step-runner.js";

/** A stage as the runner sees it: when hosts may enter it, and how many at once. */
interface Gate {
  stage: Stage;
  index: number;
  /** The hosts, or one empty name for a step of the whole cluster. */
  lanes: string[];
  open: Promise<unknown>;
  slot: LimitFunction;
  /** Each lane calls this once, whether its step succeeded, failed or was skipped. */
  pass(): void;
}

/** Stages only ever wait for earlier ones, so they cannot deadlock. */
function gatesOf(stages: Stage[]): Gate[] {
  const earlier: { stage: Stage; passed: Promise<void> }[] = [];
  return stages.map((stage, index) => {
    const lanes = stage.hosts.length > 0 ? stage.hosts : [""];
    const awaited = earlier.filter(
      ({ stage: other }) => stage.barrier || other.barrier || stage.waitFor.includes(other.phase),
    );
    const open = Promise.all(awaited.map(({ passed }) => passed));
    let toCome = lanes.length;
    let markPassed: () => void;
    const allThrough = new Promise<void>((resolve) => {
      markPassed = resolve;
    });
    // A failed lane passes early, which must not let other lanes overtake what this stage waits for. Waiting for a
    // barrier implies waiting for all stages before it, which keeps this list short in a long upgrade.
    if (stage.barrier) earlier.length = 0;
    earlier.push({ stage, passed: open.then(() => allThrough) });
    const pass = (): void => {
      if (--toCome === 0) markPassed();
    };
    return { stage, index, lanes, open, pass, slot: pLimit(stage.atOnce || Number.POSITIVE_INFINITY) };
  });
}

/**
 * Runs a plan to its end. Each host runs its steps in a lane of its own, and waits for the others only at gates. A step
 * that has an outcome in the journal is not run again, so the same code also resumes an operation.
 */
export class Saga {
  private readonly journal: Journal;
  private readonly steps: StepRunner;
  private readonly lanes = new Map<string, Gate[]>();
  /** Hosts that failed before they had joined. */
  private readonly absent = new Set<string>();
  private readonly breakdown = new AbortController();
  private stopped = false;
  private cutShort = false;

  constructor(private readonly parts: StepRunnerParts) {
    this.journal = parts.journal;
    const halted = AbortSignal.any([parts.halted, this.breakdown.signal]);
    this.steps = new StepRunner({ ...parts, halted }, this.absent);
    for (const gate of gatesOf(this.journal.plan.stages)) {
      for (const host of gate.lanes) this.lanes.set(host, [...(this.lanes.get(host) ?? []), gate]);
    }
  }

  async run(): Promise<OperationState> {
    const { plan, progress } = this.journal;
    await this.together([...progress.halfRolledBack], (host) => this.rollBack(host));
    // Failures are noted before any lane starts, so that a resumed run stops where the interrupted one had stopped.
    for (const [host, gates] of this.lanes) {
      const failedAt = gates.findIndex((gate) => this.hasFailed(host, gate));
      if (failedAt >= 0) this.noteFailure(host, gates.slice(failedAt));
    }
    await this.together([...this.lanes.keys()], (host) => this.runLane(host));
    if (this.stopped || (this.cutShort && plan.runsOnce))
      await this.together(plan.revertibleHosts, (host) => this.rollBack(host));
    if (progress.failures.size > 0) return "OPERATION_STATE_FAILED";
    return this.cutShort ? "OPERATION_STATE_CANCELLED" : "OPERATION_STATE_SUCCEEDED";
  }

  /** If one lane throws, the others still journal the steps that they have under way. */
  private async together(hosts: string[], work: (host: string) => Promise<void>): Promise<void> {
    await Promise.all(hosts.map((host) => work(host).catch((error: unknown) => this.breakdown.abort(error))));
    this.breakdown.signal.throwIfAborted();
  }

  private async runLane(host: string): Promise<void> {
    const gates = this.lanes.get(host) ?? [];
    let [going, cleaning] = [true, true];
    for (const [position, gate] of gates.entries()) {
      const { cleansUp } = gate.stage;
      if (going || (cleansUp && cleaning && !this.isRevertible(host))) {
        await gate.open;
        // The error is noted before the slot or the gate lets any other lane through.
        const breakDown = (error: unknown): boolean => {
          this.breakdown.abort(error);
          return false;
        };
        const isDone = await gate.slot(() => this.runStep(host, gate, gates.slice(position)).catch(breakDown));
        going &&= isDone;
        cleaning &&= isDone || !cleansUp;
      }
      gate.pass();
    }
  }

  private async runStep(host: string, gate: Gate, remaining: Gate[]): Promise<boolean> {
    const { stage, index } = gate;
    const outcome = this.hasFailed(host, gate)
      ? "failed"
      : await this.steps.run({ stage, index, host, rollback: false }, () => this.mayStart(stage));
    if (outcome === "cancelled") this.cutShort = true;
    if (outcome !== "failed") return outcome === "succeeded";
    this.noteFailure(host, remaining);
    // The rollback keeps the stage's slot, since etcd takes no other master while a half-joined one is listed.
    await this.rollBack(host);
    return false;
  }

  private mayStart({ needsCleanRun, followsThrough }: Stage): boolean {
    this.stopped ||= needsCleanRun && this.journal.progress.failures.size > 0;
    return followsThrough || !(this.stopped || this.cutShort || this.parts.cancelled.aborted);
  }

  private hasFailed(host: string, { index }: Gate): boolean {
    const { failures, halfRolledBack } = this.journal.progress;
    return halfRolledBack.has(host) || failures.has(stepId(index, host, false));
  }

  private noteFailure(host: string, remaining: Gate[]): void {
    if (remaining.some(({ stage }) => stage.vital)) this.stopped = true;
    if (remaining.some(({ stage }) => stage.commits)) this.absent.add(host);
  }

  private isRevertible(host: string): boolean {
    const { plan, progress } = this.journal;
    const isCommitted = (this.lanes.get(host) ?? []).some(
      ({ stage, index }) => stage.commits && progress.succeeded.has(stepId(index, host, false)),
    );
    return plan.revertibleHosts.includes(host) && !isCommitted;
  }

  /** A cancel does not stop a rollback, since a host that is half rolled back is not in a safe state. */
  private async rollBack(host: string): Promise<void> {
    const { plan, progress, header } = this.journal;
    if (header.keepFailedHosts || !this.isRevertible(host) || progress.rolledBack.has(host)) return;
    let isWhole = true;
    const tried = new Set<string>();
    for (const [index, stage] of plan.rollback.entries()) {
      if (!progress.hasStarted(host, stage.undoes) || !(isWhole || stage.followsThrough)) continue;
      // One rollback phase may undo several phases, and runs only once.
      if (tried.has(stage.phase)) continue;
      tried.add(stage.phase);
      const outcome = await this.steps.run({ stage, index, host, rollback: true }, () => true);
      if (outcome !== "succeeded" && !stage.bestEffort) isWhole = false;
    }
    if (isWhole) await this.journal.append({ type: "EVENT_TYPE_ROLLED_BACK", host });
  }
}
