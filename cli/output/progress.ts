import type { Operation, OperationEvent, Transfer, WatchOperationResponse } from "../../lib/contracts/types.js";
import { describeEvent, describeTransfer, eventLine, timeStamp } from "./operation.js";
import type { Output } from "./output.js";
import { counted, formatDuration } from "./text.js";

export interface Progress {
  update(update: WatchOperationResponse): void;
  end(): void;
}

const REDRAW_INTERVAL_MS = 200;
const TRANSFER_LINE_INTERVAL_MS = 10_000;

export function showProgress(output: Output, operation: Operation): Progress {
  if (!output.canRedraw) return plainProgress(output);
  const board = new Board(operation);
  const draw = (): void => {
    const window = { columns: process.stderr.columns || 80, rows: process.stderr.rows || 24 };
    output.redraw(board.render(window, Date.now()));
  };
  const timer = setInterval(draw, REDRAW_INTERVAL_MS);
  return {
    update({ event, transfer }): void {
      if (event) output.notes(board.record(event));
      if (transfer) board.recordTransfer(transfer);
    },
    end(): void {
      clearInterval(timer);
      output.redraw([]);
    },
  };
}

function plainProgress(output: Output): Progress {
  const lastLineAt = new Map<string, number>();
  return {
    update({ event, transfer }): void {
      if (event) output.note(eventLine(event));
      if (!transfer || Date.now() - (lastLineAt.get(transfer.host) ?? 0) < TRANSFER_LINE_INTERVAL_MS) return;
      lastLineAt.set(transfer.host, Date.now());
      const time = timeStamp(new Date().toISOString());
      output.note(`${time} ${transfer.host || "cluster"} ${transfer.phase}: ${describeTransfer(transfer)}`);
    },
    end: () => undefined,
  };
}

interface RunningStep {
  host: string;
  label: string;
  startedAt: number;
  transfer?: Transfer;
}

interface PhaseProgress {
  planned: number;
  startedAt?: number;
  done: Set<string>;
  /** The running steps by id, oldest first. */
  running: Map<string, RunningStep>;
}

/** The live display of an operation's progress, by phase and host. */
export class Board {
  private readonly phases = new Map<string, PhaseProgress>();

  constructor(private readonly operation: Operation) {
    for (const { phase } of operation.plan?.steps ?? []) this.phase(phase).planned += 1;
  }

  /** Records an event, and returns the lines to print permanently above the live display. */
  record(event: OperationEvent): string[] {
    if (event.type === "EVENT_TYPE_RESUMED" || event.type === "EVENT_TYPE_ENDED") {
      for (const { running } of this.phases.values()) running.clear();
      return event.type === "EVENT_TYPE_RESUMED" ? [`  ${describeEvent(event)}`] : [];
    }
    if (event.type === "EVENT_TYPE_ROLLED_BACK") return [`! ${describeEvent(event)}`];
    if (!event.phase) return [];

    const phase = this.phase(event.rollback ? `rollback ${event.phase}` : event.phase);
    const time = Date.parse(event.time);
    phase.startedAt ??= time;
    if (event.type === "EVENT_TYPE_STEP_STARTED") {
      phase.running.set(event.step, {
        host: event.host,
        label: event.host || event.subject || "cluster",
        startedAt: time,
      });
      return [];
    }
    if (event.type === "EVENT_TYPE_STEP_RETRIED") return [`! ${describeEvent(event)}`];
    phase.running.delete(event.step);
    if (event.type === "EVENT_TYPE_STEP_FAILED") return [`✗ ${describeEvent(event)}`];
    if (event.type === "EVENT_TYPE_STEP_CANCELLED") return [`! ${describeEvent(event)}`];
    phase.done.add(event.step);
    if (phase.done.size !== phase.planned) return [];
    return [`✓ ${event.phase} (${counted(phase.planned, "step")}, ${formatDuration(time - phase.startedAt)})`];
  }

  recordTransfer(transfer: Transfer): void {
    for (const step of this.phases.get(transfer.phase)?.running.values() ?? []) {
      if (step.host === transfer.host) step.transfer = transfer;
    }
  }

  /** Renders no more than fits in the window, since a line that wraps or scrolls away cannot be redrawn. */
  render(window: { columns: number; rows: number }, now: number): string[] {
    const planned = [...this.phases.values()].filter((phase) => phase.planned > 0);
    const done = planned.reduce((sum, phase) => sum + phase.done.size, 0);
    const { workflow, cluster, plan, startedAt } = this.operation;
    const elapsed = formatDuration(now - Date.parse(startedAt));
    const lines = [`${done}/${plan?.steps.length ?? 0} steps, ${elapsed}: ${workflow} ${cluster}`];

    const active = [...this.phases].filter(([, phase]) => phase.running.size > 0);
    const height = Math.max(1, window.rows - 2);
    const rowsEach = Math.floor((height - 1) / active.length) - 1;
    for (const [name, phase] of active) {
      const count = phase.planned > 0 ? `${phase.done.size}/${phase.planned} done, ` : "";
      lines.push(`  ${name}: ${count}${phase.running.size} running`, ...renderSteps(phase, rowsEach, now));
    }
    return lines.slice(0, height).map((line) => line.slice(0, Math.max(1, window.columns - 1)));
  }

  private phase(name: string): PhaseProgress {
    const phase = this.phases.get(name) ?? { planned: 0, done: new Set(), running: new Map() };
    this.phases.set(name, phase);
    return phase;
  }
}

/** The hosts that have been running longest come first, since they are the ones that delay the phase. */
function renderSteps({ running }: PhaseProgress, rows: number, now: number): string[] {
  if (rows < 1) return [];
  const shown = [...running.values()].slice(0, running.size > rows ? Math.max(1, rows - 1) : rows);
  const width = Math.max(...shown.map(({ label }) => label.length));
  const lines = shown.map(({ label, startedAt, transfer }) => {
    const sending = transfer && (transfer.status || transfer.sentBytes < transfer.totalBytes);
    const detail = sending ? describeTransfer(transfer) : formatDuration(now - startedAt);
    return `    ${label.padEnd(width)}  ${detail}`;
  });
  if (shown.length < running.size) lines.push(`    and ${running.size - shown.length} more`);
  return lines.slice(0, rows);
}
