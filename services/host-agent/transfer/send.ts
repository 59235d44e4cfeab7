import { addAbortSignal, pipeline, type Readable, Transform } from "node:stream";
import { checkExit, type Script, type Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { runScriptOverSsh } from "../ssh/run-script.js";

export interface Meter {
  (source: Readable): Readable;
  /** Counts bytes that did not pass through the meter, such as a layer from another host. */
  count(bytes: number): void;
}

const REPORT_EVERY_MS = 500;

/**
 * Reports the progress of all that a step sends. The time left is estimated from the time spent sending, not unpacking.
 */
export function transferMeter(step: Step, totalBytes: number): Meter {
  let sentBytes = 0;
  let sendingMs = 0;
  let reportedAt = 0;
  let lastChunkAt = Date.now();
  const count = (bytes: number): void => {
    const now = Date.now();
    sentBytes += bytes;
    sendingMs += now - lastChunkAt;
    lastChunkAt = now;
    if (now - reportedAt < REPORT_EVERY_MS && sentBytes !== totalBytes) return;
    reportedAt = now;
    step.report({ sentBytes, totalBytes, secondsLeft: Math.ceil((sendingMs * (totalBytes / sentBytes - 1)) / 1000) });
  };
  const meter = (source: Readable): Readable => {
    lastChunkAt = Date.now();
    const counter = new Transform({
      transform(chunk: Buffer, _encoding, done) {
        count(chunk.length);
        done(null, chunk);
      },
    });
    // The callback ignores errors, because the reader of `counter` receives them.
    return pipeline(source, addAbortSignal(step.signal, counter), () => undefined);
  };
  return Object.assign(meter, { count });
}

/** Runs a script on the step's host, with the data on its standard input. */
export async function sendTo(
  step: Step,
  connections: ConnectionPool,
  script: Script,
  input: () => Promise<Readable>,
): Promise<void> {
  const { host, command, remainingSeconds: deadlineSeconds } = step;
  const request = { host, script: script.text, deadlineSeconds, marker: undefined, secrets: [] };
  checkExit(host, script, await runScriptOverSsh(connections, command.pool, request, { input }));
}
