import type { OperationEvent } from "../../lib/contracts/types.js";
import { enumWord } from "../output/text.js";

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
}

export interface Timeline {
  /** The bars, in the order in which they ended. */
  bars: Bar[];
  lengthMs: number;
  /** The points at which the operation was resumed. The time for which it was stopped is left out of the timeline. */
  resumptions: { at: number; idleMs: number }[];
}

export function timelineOf(events: OperationEvent[]): Timeline {
  const timeline: Timeline = { bars: [], lengthMs: 0, resumptions: [] };
  const open = new Map<string, Bar>();
  const close = (step: string, outcome: string, problem = ""): void => {
    const bar = open.get(step);
    if (bar) timeline.bars.push({ ...bar, end: timeline.lengthMs, outcome, problem });
    open.delete(step);
  };
  let previous: number | undefined;
  for (const { type, time, step, host, phase, subject, rollback, problems } of events) {
    // Another orchestrator's clock may be behind.
    const passedMs = Math.max(0, Date.parse(time) - (previous ?? Date.parse(time)));
    previous = Date.parse(time);
    if (type === "EVENT_TYPE_RESUMED") timeline.resumptions.push({ at: timeline.lengthMs, idleMs: passedMs });
    else timeline.lengthMs += passedMs;

    if (type === "EVENT_TYPE_RESUMED" || type === "EVENT_TYPE_ENDED")
      for (const each of [...open.keys()]) close(each, "interrupted");
    if (!step) continue;
    const isStart = type === "EVENT_TYPE_STEP_STARTED";
    close(step, isStart ? "interrupted" : enumWord(type).replace("step-", ""), problems[0]?.message);
    const start = timeline.lengthMs;
    if (isStart || type === "EVENT_TYPE_STEP_RETRIED")
      open.set(step, { host, phase, subject, rollback, start, end: start, outcome: "", problem: "" });
  }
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
