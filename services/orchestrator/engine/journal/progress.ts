import { hasTrait } from "../../../../lib/contracts/phases.js";
import type { JournalEntry, OperationEvent, OperationHeader, Problem } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";

/** Journals store these ids. The host is empty for a step of the whole cluster. */
export const stepId = (stageIndex: number, host: string, rollback: boolean): string =>
  `${rollback ? "rollback-" : ""}${stageIndex}/${host}`;

/** An operation's state, computed by replaying its journal. */
export class Progress {
  sequence = 0;
  /** The round increases when a user resumes an operation that had ended or was being cancelled. */
  round = 0;
  ending: OperationEvent | undefined;
  lastEventAt = "";
  readonly succeeded = new Map<string, OperationEvent>();
  /** The failures of this round, by step. */
  readonly failures = new Map<string, OperationEvent>();
  readonly rolledBack = new Set<string>();
  /** Hosts whose rollback an earlier round did not finish. The rollback is finished before they are tried again. */
  readonly halfRolledBack = new Set<string>();
  /** Steps that have started and have no outcome. */
  readonly underWay = new Set<string>();
  deadlines: Record<string, number> = {};
  private readonly rollingBack = new Set<string>();
  private readonly startedPhases = new Map<string, Set<string>>();
  private readonly outputs = new Map<string, Record<string, string>>();
  /** For each host, its last successful step, if that is a check which holds only for the next step. */
  private readonly lastChecks = new Map<string, string>();
  private first: JournalEntry | undefined;

  get header(): OperationHeader {
    return required(this.first?.header, "the journal's header");
  }

  get request(): OperationEvent {
    return required(this.first?.event, "the journal's first event");
  }

  get problems(): Problem[] {
    return [...this.failures.values()].flatMap(({ problems }) => problems);
  }

  hasStarted(host: string, phase: string): boolean {
    return this.startedPhases.get(host)?.has(phase) ?? false;
  }

  inputsOf(host: string): Record<string, string> {
    return { ...this.outputs.get(""), ...this.outputs.get(host) };
  }

  apply(entry: JournalEntry): void {
    const event = required(entry.event, "a journal entry's event");
    const { host, step } = event;
    this.first ??= entry;
    this.sequence = event.sequence;
    this.lastEventAt = event.time;
    this.deadlines = { ...this.deadlines, ...entry.deadlines };
    if (event.type === "EVENT_TYPE_STEP_STARTED") this.underWay.add(step);
    else if (event.type !== "EVENT_TYPE_STEP_RETRIED") this.underWay.delete(step);
    switch (event.type) {
      case "EVENT_TYPE_STEP_STARTED":
        if (event.rollback) this.rollingBack.add(host);
        else this.startedPhases.set(host, (this.startedPhases.get(host) ?? new Set<string>()).add(event.phase));
        break;
      case "EVENT_TYPE_STEP_SUCCEEDED":
        this.succeeded.set(step, event);
        if (hasTrait(event.phase, "holdsForNextStepOnly")) this.lastChecks.set(host, step);
        else this.lastChecks.delete(host);
        this.outputs.set(host, { ...this.outputs.get(host), ...entry.outputs });
        break;
      case "EVENT_TYPE_STEP_FAILED":
        this.failures.set(step, event);
        break;
      case "EVENT_TYPE_ROLLED_BACK":
        if (this.halfRolledBack.delete(host)) this.forget(host);
        else this.rolledBack.add(host);
        break;
      case "EVENT_TYPE_ENDED":
        this.ending = event;
        break;
      case "EVENT_TYPE_RESUMED":
        for (const check of this.lastChecks.values()) this.succeeded.delete(check);
        if (this.ending || entry.overridesCancel) this.beginRound();
        break;
    }
  }

  private beginRound(): void {
    this.round++;
    this.ending = undefined;
    for (const host of this.rolledBack) this.forget(host);
    for (const host of this.rollingBack) this.halfRolledBack.add(host);
    // Only a host's latest such step runs again, since an earlier one may name masters that have left since.
    const following = [...this.succeeded.values()].filter(({ phase }) => hasTrait(phase, "followsTopology"));
    const latest = new Map(following.map(({ step, phase, host }) => [`${phase} ${host}`, step]));
    if (this.failures.size > 0) for (const step of latest.values()) this.succeeded.delete(step);
    this.failures.clear();
    this.rolledBack.clear();
  }

  /** The host is back as it was found, so all of its steps run again. */
  private forget(host: string): void {
    for (const outcomes of [this.succeeded, this.failures]) {
      for (const [step, event] of outcomes) if (event.host === host) outcomes.delete(step);
    }
    this.startedPhases.delete(host);
    this.outputs.delete(host);
    this.rollingBack.delete(host);
  }
}
