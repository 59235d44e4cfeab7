import { required } from "../../../lib/contracts/format-version.js";
import type { JournalEntry, OperationEvent, OperationHeader, Problem } from "../../../lib/contracts/types.js";

// Their outcome depends on which masters there are, so they run again when a host that was rolled back gets a new try.
const FOLLOWS_TOPOLOGY: string[] = ["registry-client", "api-proxy", "node-settings", "save-state"];

/** Journals store these. The host is empty for a step of the whole cluster. */
export const stepId = (stageIndex: number, host: string, rollback: boolean): string =>
  `${rollback ? "rollback-" : ""}${stageIndex}/${host}`;

/** How far an operation has come: its journal, folded. */
export class Progress {
  sequence = 0;
  /** Grows when an operation that had ended is resumed. */
  round = 0;
  ending: OperationEvent | undefined;
  readonly succeeded = new Map<string, OperationEvent>();
  /** This round's, by step. */
  readonly failures = new Map<string, OperationEvent>();
  readonly rolledBack = new Set<string>();
  private readonly rollingBack = new Set<string>();
  private readonly startedPhases = new Map<string, Set<string>>();
  private readonly outputs = new Map<string, Record<string, string>>();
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
    switch (event.type) {
      case "EVENT_TYPE_STEP_STARTED":
        if (event.rollback) this.rollingBack.add(host);
        else this.startedPhases.set(host, (this.startedPhases.get(host) ?? new Set<string>()).add(event.phase));
        break;
      case "EVENT_TYPE_STEP_SUCCEEDED":
        this.succeeded.set(step, event);
        this.outputs.set(host, { ...this.outputs.get(host), ...entry.outputs });
        break;
      case "EVENT_TYPE_STEP_FAILED":
        this.failures.set(step, event);
        break;
      case "EVENT_TYPE_ROLLED_BACK":
        this.rolledBack.add(host);
        break;
      case "EVENT_TYPE_ENDED":
        this.ending = event;
        break;
      case "EVENT_TYPE_RESUMED":
        if (this.ending) this.beginRound();
        break;
    }
  }

  private beginRound(): void {
    this.round++;
    this.ending = undefined;
    for (const [step, { host, phase }] of this.succeeded) {
      if (this.rollingBack.has(host) || FOLLOWS_TOPOLOGY.includes(phase)) this.succeeded.delete(step);
    }
    for (const host of this.rolledBack) this.startedPhases.delete(host);
    this.failures.clear();
    this.rollingBack.clear();
    this.rolledBack.clear();
  }
}
