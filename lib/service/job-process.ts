// This is the child process of a JobPool. It runs one job at a time, and is given no connection and no key.
import { Worker } from "node:worker_threads";
import {
  type FromJobProcess,
  type Outcome,
  outcomeOf,
  resultOf,
  type ToJobProcess,
  tooCostly,
} from "./job-messages.js";

const RESULT_BYTES_AT_MOST: number = 160 * 2 ** 20;
// The service spends about this much on each value beside its text, which limits a result to about a million values.
const BYTES_OF_A_VALUE = 128;
const KEPT_UP_TO_BYTES: number = 200 * 2 ** 20;

const watchdog: Worker = new Worker(new URL("./job-watchdog.js", import.meta.url), {
  workerData: JSON.parse(process.argv[2] ?? ""),
});
const waitingCalls = new Map<number, (outcome: Outcome) => void>();
let callCount = 0;

const send = (message: FromJobProcess): unknown => process.send?.(message);

/** A value that many hosts share is counted for each, since the service will store it for each. */
function measure(result: unknown): number {
  let bytes = 0;
  const visit = (value: unknown): void => {
    bytes += BYTES_OF_A_VALUE + (typeof value === "string" || value instanceof Uint8Array ? value.length : 0);
    if (bytes > RESULT_BYTES_AT_MOST) throw tooCostly("is too large once it is written out for each host");
    if (typeof value !== "object" || value === null || value instanceof Uint8Array) return;
    for (const [key, inner] of value instanceof Map ? value : Object.entries(value)) {
      bytes += String(key).length;
      visit(inner);
    }
  };
  visit(result);
  return bytes;
}

async function callService(callback: number, args: unknown[]): Promise<unknown> {
  const call = callCount++;
  const answered = new Promise<Outcome>((resolve) => waitingCalls.set(call, resolve));
  send({ kind: "call", call, callback, args });
  return resultOf(await answered.finally(() => waitingCalls.delete(call)));
}

async function run({ module, name, args, callbacks }: ToJobProcess & { kind: "job" }): Promise<void> {
  watchdog.postMessage(true);
  for (const position of callbacks) args[position] = (...inner: unknown[]) => callService(position, inner);
  let bytes = 0;
  const outcome = await outcomeOf(async () => {
    const result: unknown = await (await import(module))[name](...args);
    bytes = measure(result);
    return result;
  });
  send({ kind: "done", outcome, bytes, isBloated: process.memoryUsage.rss() > KEPT_UP_TO_BYTES });
  watchdog.postMessage(false);
}

process.on("message", (message: ToJobProcess) => {
  if (message.kind === "job") void run(message);
  else waitingCalls.get(message.call)?.(message.outcome);
});
process.on("disconnect", () => process.exit());
// Ctrl-C and systemd signal all of a service's processes, and the service may still want to finish its calls.
process.on("SIGINT", () => undefined).on("SIGTERM", () => undefined);
