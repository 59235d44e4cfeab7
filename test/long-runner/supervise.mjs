// supervise.mjs SCRATCH FILE: runs one test file and sends its state to main.mjs. It then removes the file's labs and
// processes, and does so at once if main.mjs stops it or dies.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { cleanUp } from "./scratch.mjs";

const [scratch, file] = process.argv.slice(2);
const report = join(scratch, "report.json");

function stateAfter([exitCode]) {
  if (exitCode !== 0 || !existsSync(report)) return "failed";
  const { numPassedTests, numTotalTests } = JSON.parse(readFileSync(report, "utf8"));
  return numPassedTests > 0 && numPassedTests === numTotalTests ? "passed" : "skipped";
}

const interrupted = new Promise((resolve) => {
  for (const event of ["disconnect", "SIGTERM"]) process.on(event, () => resolve(undefined));
  if (!process.connected) resolve(undefined);
});
const reporters = ["--reporter=verbose", "--reporter=json", `--outputFile.json=${report}`];
const vitest = spawn(
  process.execPath,
  ["node_modules/vitest/vitest.mjs", "run", `--project=${file.split("/")[1]}`, ...reporters, file],
  {
    env: { ...process.env, TMPDIR: scratch },
    stdio: ["ignore", "inherit", "inherit"],
  },
);
const state = await Promise.race([once(vitest, "exit").then(stateAfter), interrupted]);
await cleanUp(scratch);
if (state && process.connected) await new Promise((resolve) => process.send(state, resolve));
process.exit();
