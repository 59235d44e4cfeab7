// `slipway op timeline` uses this module too, so it needs neither a browser nor Node.
import type { OperationEvent } from "../../../lib/contracts/types.js";

/** One attempt of a step. Times are in milliseconds from the start of the timeline. */
export interface Bar {
  /** The host is empty for a step that concerns the whole cluster. */
  host: string;
  phase: string;
  subject: string;
  rollback: boolean;
  start: number;
  end: number;
  /** succeeded, failed, retried, cancelled, interrupted or running. */
  outcome: string;
  problem: string;
  /** The event that ended the attempt, with its log. An attempt that is running or was interrupted has none. */
  ending?: OperationEvent | undefined;
}

export interface Timeline {
  /** The bars, in the order in which they ended. */
  bars: Bar[];
  lengthMs: number;
  /** The points at which the operation was resumed. The time for which it was stopped is left out of the timeline. */
  resumptions: { at: number; idleMs: number }[];
}

/** With `nowMs`, the steps that are running reach to that time, and not only to the last event. */
export function timelineOf(events: OperationEvent[], nowMs?: number): Timeline {
  const timeline: Timeline = { bars: [], lengthMs: 0, resumptions: [] };
  const open = new Map<string, Bar>();
  const close = (step: string, outcome: string, ending?: OperationEvent): void => {
    const bar = open.get(step);
    const problem = ending?.problems[0]?.message ?? "";
    if (bar) timeline.bars.push({ ...bar, end: timeline.lengthMs, outcome, problem, ending });
    open.delete(step);
  };
  let previous: number | undefined;
  for (const event of events) {
    const { type, time, step, host, phase, subject, rollback } = event;
    // Another orchestrator's clock may be behind.
    const passedMs = Math.max(0, Date.parse(time) - (previous ?? Date.parse(time)));
    previous = Date.parse(time);
    if (type === "EVENT_TYPE_RESUMED") timeline.resumptions.push({ at: timeline.lengthMs, idleMs: passedMs });
    else timeline.lengthMs += passedMs;

    if (type === "EVENT_TYPE_RESUMED" || type === "EVENT_TYPE_ENDED")
      for (const each of [...open.keys()]) close(each, "interrupted");
    if (!step) continue;
    const isStart = type === "EVENT_TYPE_STEP_STARTED";
    if (isStart) close(step, "interrupted");
    else close(step, type.replace(/^EVENT_TYPE_(STEP_)?/, "").toLowerCase(), event);
    const start = timeline.lengthMs;
    if (isStart || type === "EVENT_TYPE_STEP_RETRIED")
      open.set(step, { host, phase, subject, rollback, start, end: start, outcome: "", problem: "" });
  }
  if (nowMs && previous) timeline.lengthMs += Math.max(0, nowMs - previous);
  for (const step of [...open.keys()]) close(step, "running");
  return timeline;
}

// A step that starts this soon after its host's previous step has waited for nothing else.
const AT_ONCE_MS = 250;

/**
 * Finds the chain of steps that determined the operation's length. `bars` must be ordered by their ends. A step starts
 * as soon as it may, so it waited either for its own host or for whatever ended last before it.
 */
export function criticalPath(bars: Bar[]): Bar[] {
  const path: Bar[] = [];
  for (let index = bars.length - 1, bar = bars[index]; bar; bar = bars[index]) {
    path.push(bar);
    const { host, start } = bar;
    do index--;
    while ((bars[index]?.end ?? start) > start);
    for (let own = index; (bars[own]?.end ?? Number.NEGATIVE_INFINITY) >= start - AT_ONCE_MS; own--) {
      if (bars[own]?.host !== host) continue;
      index = own;
      break;
    }
  }
  return path.reverse();
}

const TICK_SECONDS: number[] = [0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];

/** Returns the round times, in milliseconds, at which to label an axis of this length. */
export function ticksOf(lengthMs: number, atMost = 12): number[] {
  const isSparse = (seconds: number): boolean => lengthMs / 1000 / seconds <= atMost;
  const tickMs = 1000 * (TICK_SECONDS.find(isSparse) ?? 3600 * Math.ceil(lengthMs / 3_600_000 / atMost));
  return Array.from({ length: Math.floor(lengthMs / tickMs) + 1 }, (_, index) => index * tickMs);
}
