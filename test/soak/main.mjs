// `npm run soak`: runs soak.test.ts under the long tests' supervisor, which removes the lab however the run ends.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { parseArgs } from "node:util";
import { cleanUpAbandoned, createScratch } from "../long-runner/scratch.mjs";

const USAGE = `Usage: npm run soak -- --seed S --minutes N [--from ROUND] [--to ROUND]

  --seed S      any text; it decides every round's operation and faults
  --minutes N   start no new round after this long
  --from ROUND  install the cluster as it was before this round, and begin there
  --to ROUND    end after this round; --minutes may then be left out`;

function readFlags() {
  try {
    const options = Object.fromEntries(["seed", "minutes", "from", "to"].map((name) => [name, { type: "string" }]));
    const { seed, ...counts } = parseArgs({ options }).values;
    if (!seed || !(counts.minutes || counts.to)) throw new Error("Give --seed, and --minutes or --to.");
    for (const [name, text] of Object.entries(counts))
      if (!/^[1-9]\d{0,3}$/.test(text)) throw new Error(`--${name} takes a number from 1 to 9999, not "${text}".`);
    if (Number(counts.to) < Number(counts.from)) throw new Error("--to must not be below --from.");
    return { seed, counts };
  } catch (error) {
    console.error(`${error.message}\n\n${USAGE}`);
    process.exit(2);
  }
}

const { seed, counts } = readFlags();
await cleanUpAbandoned();
const argv = ["test/long-runner/supervise.mjs", createScratch(), "test/soak/soak.test.ts"];
const env = { ...process.env, SLIPWAY_TEST_SEED: seed, SLIPWAY_SOAK: JSON.stringify(counts) };
const supervisor = spawn(process.execPath, argv, {
  env,
  detached: true,
  stdio: ["ignore", "inherit", "inherit", "ipc"],
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => supervisor.kill());
process.exitCode = 1;
supervisor.on("message", (state) => (process.exitCode = state === "passed" ? 0 : 1));
await once(supervisor, "close");
