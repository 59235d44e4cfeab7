import pLimit, { type LimitFunction } from "p-limit";
import type { Stage } from "../../../../lib/contracts/types.js";

/** A stage as the runner sees it: when hosts may enter it, and how many at once. */
export interface Gate {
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
export function gatesOf(stages: Stage[]): Gate[] {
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
