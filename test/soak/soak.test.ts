import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { STATE_FOLDER } from "../long-runner/results.mjs";
import { SEED } from "../support/seeded.js";
import { FAULTS } from "./faults.js";
import { playRound } from "./play-round.js";
import { HOSTS, rounds } from "./rounds.js";
import { SoakedCluster } from "./soaked-cluster.js";

const {
  minutes = Number.POSITIVE_INFINITY,
  from = 1,
  to = Number.POSITIVE_INFINITY,
} = JSON.parse(process.env.SLIPWAY_SOAK);
const say = (line) => process.stdout.write(`${line}\n`);

function titleOf({ number, name, faults }) {
  const names = faults.map((fault) =>
    FAULTS[fault.name].hits === "host" ? `${fault.name} (host${fault.host})` : fault.name,
  );
  return `Round ${number}: ${name}; ${names.join(" and ")}`;
}

/** The lab is about to go, so what explains the failure is saved first. */
async function saveEvidence({ lab, services }, commands) {
  const folder = mkdtempSync(join(STATE_FOLDER, "soak-"));
  const printed = (daemons) =>
    daemons.map(({ child, stdout, stderr }) => `$ ${child.spawnargs.join(" ")}\n${stderr}${stdout}`).join("\n");
  writeFileSync(join(folder, "commands.log"), printed(commands));
  writeFileSync(join(folder, "services.log"), printed(services.started));
  const script = "journalctl --no-pager -n 3000; tail -n 40 /var/lib/slipway/steps/*/*/log /var/log/pods/*/*/*.log";
  for (const host of HOSTS) {
    const { stdout } = await lab.outside("lab", "exec", `host${host}`, "--", "bash", "-c", script);
    writeFileSync(join(folder, `host${host}.log`), stdout);
  }
  return folder;
}

test(`a cluster outlasts the faults of the seed "${SEED}"`, { timeout: 0 }, async () => {
  const cluster = new SoakedCluster();
  onTestFinished(() => cluster.down(), 600_000);
  let [faults, began] = [0, undefined];
  for (const round of rounds()) {
    if (round.number < from) continue;
    if (round.number > to || Date.now() - began > minutes * 60_000) break;
    if (!began) await cluster.up(round.before);
    began ??= Date.now();
    const [commands, startedAt] = [[], Date.now()];
    say(titleOf(round));
    try {
      const { struck, story } = await playRound(cluster, round, commands);
      faults += struck;
      say(`  ${story}; ${Math.round((Date.now() - startedAt) / 1000)} s; ${faults} faults so far`);
    } catch (error) {
      const replay = (first) => `npm run soak -- --seed '${SEED}' --from ${first} --to ${round.number}`;
      say(
        `Round ${round.number} of the seed "${SEED}" failed. The logs are in ${await saveEvidence(cluster, commands)}.`,
      );
      say(`Replay the round with: ${replay(round.number)}\nReplay the whole run with: ${replay(from)}`);
      throw error;
    }
  }
  expect(faults, "how many faults struck a running command").toBeGreaterThan(0);
});
