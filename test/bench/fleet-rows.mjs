import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beside, run } from "./processes.mjs";

export async function fleet() {
  const folder = mkdtempSync(join(tmpdir(), "slipway-bench-"));
  const vitest = [process.execPath, beside("../../node_modules/vitest/vitest.mjs"), "run"];
  const env = { ...process.env, BENCH_RESULT: join(folder, "rows.json") };
  try {
    await run([...vitest, "--root", beside("../.."), "--config", beside("fleet/vitest.config.ts")], env);
    return JSON.parse(readFileSync(env.BENCH_RESULT, "utf8"));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
