// `npm run test:long`: runs the files of test/long one by one, except those that have already passed on this code.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createWriteStream, readdirSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Results } from "./results.mjs";
import { cleanUpAbandoned, createScratch } from "./scratch.mjs";

const USAGE = `Usage: npm run test:long -- [--shard I/N] [--status] [--again] [NAME...]

  NAME         only test/long/NAME.test.ts
  --shard I/N  only every Nth file, starting with file I
  --status     print the summary, and run nothing
  --again      also run the files that have passed on this code`;

function exitWithUsage(message) {
  console.error(`${message}\n\n${USAGE}`);
  process.exit(2);
}

function readArguments() {
  const [flag, shard] = [{ type: "boolean" }, { type: "string", default: "1/1" }];
  try {
    return parseArgs({ options: { shard, status: flag, again: flag }, allowPositionals: true });
  } catch (error) {
    exitWithUsage(error.message);
  }
}

function selectNames(wanted, shard) {
  const all = readdirSync("test/long").flatMap((file) => /^(.*)\.test\.ts$/.exec(file)?.[1] ?? []);
  const unknown = wanted.find((name) => !all.includes(name));
  if (unknown) exitWithUsage(`There is no file test/long/${unknown}.test.ts.`);
  const [, index, count] = (/^(\d+)\/(\d+)$/.exec(shard) ?? []).map(Number);
  if (!(index >= 1 && index <= count)) exitWithUsage(`The shard must be I/N with I from 1 to N, not ${shard}.`);
  const names = all.filter((name) => wanted.length === 0 || wanted.includes(name)).sort();
  return names.filter((_, position) => position % count === index - 1);
}

const stop = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop.abort());

/** Returns the file's state, or undefined if its run was cut short. */
async function runFile(name, logFile) {
  const argv = [join(import.meta.dirname, "supervise.mjs"), createScratch(), `test/long/${name}.test.ts`];
  // In a session of its own, the supervisor outlives a kill of this process group, and can still remove the lab.
  const supervisor = spawn(process.execPath, argv, { detached: true, stdio: ["ignore", "pipe", "pipe", "ipc"] });
  const log = createWriteStream(logFile);
  for (const output of [supervisor.stdout, supervisor.stderr]) {
    output.pipe(process.stdout, { end: false });
    output.pipe(log, { end: false });
  }
  let state;
  supervisor.on("message", (message) => (state = message));
  const interrupt = () => supervisor.kill();
  stop.signal.addEventListener("abort", interrupt);
  await once(supervisor, "close");
  stop.signal.removeEventListener("abort", interrupt);
  log.end();
  return state;
}

async function runAll(names, results) {
  for (const [position, name] of names.entries()) {
    if (stop.signal.aborted) return;
    console.log(`\n== ${name} (${position + 1} of ${names.length})`);
    const started = performance.now();
    const state = await runFile(name, results.logOf(name));
    await cleanUpAbandoned();
    if (!state) return;
    if (!results.isCurrent(name)) return console.error(`The code changed while ${name} ran, so the run stops here.`);
    results.record(name, { state, minutes: (performance.now() - started) / 60_000 });
  }
}

function printSummary(names, results) {
  console.log();
  for (const name of names) {
    const { state, minutes } = results.read(name);
    const time = minutes === undefined ? "" : `${minutes.toFixed(1)} min`;
    const log = state === "failed" || state === "skipped" ? results.logOf(name) : "";
    console.log(`${state.padEnd(12)} ${name.padEnd(28)} ${time.padStart(9)}  ${log}`.trimEnd());
  }
  const count = (state) => `${names.filter((name) => results.read(name).state === state).length} ${state}`;
  console.log(`\n${["passed", "failed", "skipped", "not yet run"].map(count).join(", ")}`);
}

const { values, positionals } = readArguments();
const names = selectNames(positionals, values.shard);
const results = new Results(names);
const inState = (...states) => names.filter((name) => states.includes(results.read(name).state));
if (!values.status) {
  await cleanUpAbandoned();
  if (values.again) for (const name of names) results.forget(name);
  // Failures go last, so that a run that is restarted again and again still reaches every file.
  await runAll([...inState("not yet run"), ...inState("failed", "skipped")], results);
}
printSummary(names, results);
process.exitCode = inState("passed").length === names.length ? 0 : 1;
