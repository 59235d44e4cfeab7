import type { OperationState } from "../../../lib/contracts/types.js";
import type { Journal } from "../operations/journal.js";
import { stepId } from "../operations/progress.js";
import { type Gate, gatesOf } from "./gates.js";
import { StepRunner, type StepRunnerParts } from "./step-runner.js";

/**
 * Runs a plan to its end. Each host has a lane of its own, and meets the others only at gates.
 * Steps that the journal already has an outcome for are not run again, so the same code resumes.
 */
export class Saga {
  private readonly journal: Journal;
  private readonly steps: StepRunner;
  private readonly lanes = new Map<string, Gate[]>();
  /** Hosts that failed before they had joined. */
  private readonly absent = new Set<string>();
  private stopped = false;
  private cutShort = false;

  constructor(private readonly parts: StepRunnerParts) {
    this.journal = parts.journal;
    this.steps = new StepRunner(parts);
    for (const gate of gatesOf(this.journal.plan.stages)) {
      for (const host of gate.lanes) this.lanes.set(host, [...(this.lanes.get(host) ?? []), gate]);
    }
  }

  async run(): Promise<OperationState> {
    const { plan, progress } = this.journal;
    // Known before any lane starts, lest a resumed run go forward where the interrupted one had stopped.
    for (const [host, gates] of this.lanes) {
      const failedAt = gates.findIndex((gate) => progress.failures.has(stepId(gate.index, host, false)));
      if (failedAt >= 0) this.noteFailure(host, gates.slice(failedAt));
    }
    await Promise.all([...this.lanes].map(([host, gates]) => this.runLane(host, gates)));
    if (this.stopped) await Promise.all(plan.revertibleHosts.map((host) => this.rollBack(host)));
    if (progress.failures.size > 0) return "OPERATION_STATE_FAILED";
    return this.cutShort ? "OPERATION_STATE_CANCELLED" : "OPERATION_STATE_SUCCEEDED";
  }

  private async runLane(host: string, gates: Gate[]): Promise<void> {
    let going = true;
    for (const [position, gate] of gates.entries()) {
      if (going) {
        await gate.open;
        going = await gate.slot(() => this.runStep(host, gate, gates.slice(position)));
      }
      gate.pass();
    }
  }

  private async runStep(host: string, { stage, index }: Gate, remaining: Gate[]): Promise<boolean> {
    const { progress } = this.journal;
    const step = stepId(index, host, false);
    if (progress.succeeded.has(step)) return true;
    if (!progress.failures.has(step)) {
      this.stopped ||= stage.needsCleanRun && progress.failures.size > 0;
      if (this.stopped || this.parts.cancelled.aborted) {
        this.cutShort = true;
        return false;
      }
      if (await this.steps.run({ stage, index, host, rollback: false }, this.absent)) return true;
    }
    this.noteFailure(host, remaining);
    // Still within the stage's slot: etcd takes no other master while a half-joined one is listed.
    await this.rollBack(host);
    return false;
  }

  private noteFailure(host: string, remaining: Gate[]): void {
    if (remaining.some(({ stage }) => stage.vital)) this.stopped = true;
    if (remaining.some(({ stage }) => stage.commits)) this.absent.add(host);
  }

  private async rollBack(host: string): Promise<void> {
    const { plan, progress, header } = this.journal;
    const isCommitted = (this.lanes.get(host) ?? []).some(
      ({ stage, index }) => stage.commits && progress.succeeded.has(stepId(index, host, false)),
    );
    const isWanted = !header.keepFailedHosts && plan.revertibleHosts.includes(host);
    if (!isWanted || isCommitted || progress.rolledBack.has(host)) return;
    const toUndo = [...plan.rollback.entries()].filter(([, stage]) => progress.hasStarted(host, stage.undoes));
    for (const [index, stage] of toUndo) {
      if (this.parts.cancelled.aborted) return;
      if (!(await this.steps.run({ stage, index, host, rollback: true }, this.absent))) return;
    }
    await this.journal.append({ type: "EVENT_TYPE_ROLLED_BACK", host });
  }
}
