import { addAbortSignal, pipeline, type Readable, Transform } from "node:stream";
import { checkExit, type Script } from "../../../lib/steps/script-outcome.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { runScriptOverSsh } from "../ssh/run-script.js";

export interface Meter {
  (source: Readable): Readable;
  /** For bytes that came another way. */
  count(bytes: number): void;
}

const REPORT_EVERY_MS = 500;

/** Counts bytes over all that a step sends. Time left goes by the time spent sending, not unpacking. */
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
    step.reportTransfer(sentBytes, totalBytes, Math.ceil((sendingMs * (totalBytes / sentBytes - 1)) / 1000));
  };
  const meter = (source: Readable): Readable => {
    lastChunkAt = Date.now();
    const counter = new Transform({
      transform(chunk: Buffer, _encoding, done) {
        count(chunk.length);
        done(null, chunk);
      },
    });
    // The reader of `counter` sees any error.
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
