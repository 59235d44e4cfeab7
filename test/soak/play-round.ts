import { setTimeout as delay } from "node:timers/promises";
import { expect, vi } from "vitest";
import { SLIPWAY } from "../support/real-lab.js";
import * as checks from "./checks.js";
import { COMMANDS } from "./commands.js";
import { FAULTS } from "./faults.js";
import { HOSTS } from "./rounds.js";
import { HOOK_PHASES } from "./soaked-cluster.js";

// Either side of the 20 s after which leases expire, and beyond the 50 s after which a Node is no longer Ready.
const OUTAGES_MS = [2_000, 25_000, 25_000, 55_000];
const REPEATS_AT_MOST = 3;
const until = (condition, minutes = 40) => vi.waitUntil(condition, { timeout: minutes * 60_000, interval: 20 });
const hasEnded = ({ child }) => child.exitCode !== null;

/** Waits for a random step of the plan, of the struck host if it has any, and says which step that was. */
async function reachMoment(cluster, command, { random, isBrief, faults: [{ host }] }, hasNoSteps) {
  const [place, wantsHook, waitMs] = [random.below(1_000) / 1_000, random.below(3) === 0, random.below(2_000)];
  if (hasNoSteps) return delay(500 + waitMs, "in mid-command");
  const idOf = () => /^Operation (\w+)$/m.exec(command.stderr)?.[1];
  await until(() => idOf() || hasEnded(command));
  if (!idOf()) return "nowhere";
  // Reading the plan would take as long as so short an operation.
  if (isBrief) return "at its start";
  const narrowed = (steps, isWanted) => (steps.some(isWanted) ? steps.filter(isWanted) : steps);
  const { plan } = JSON.parse((await cluster.slipway("op", "show", idOf(), "--json")).stdout);
  const ofHost = narrowed(plan.steps, (step) => step.host === cluster.lab.address(host));
  const steps = narrowed(ofHost, ({ phase }) => wantsHook && Object.values(HOOK_PHASES).flat().includes(phase));
  const step = steps[Math.floor(place * steps.length)];
  const label = `${step.host || step.subject || "cluster"} ${step.phase}`;
  const earlier = steps
    .slice(0, steps.indexOf(step))
    .filter(({ host, phase }) => host === step.host && phase === step.phase);
  const shows = (word) => command.stderr.split(`${label}: ${word}`).length > earlier.length + 1;
  await until(() => shows("started") || hasEnded(command));
  await until(() => shows("done"), (waitMs + 1) / 60_000).catch(() => undefined);
  return `at ${label}`;
}

/** Waits as an operator would before the next try: until the hosts are up, and the server has nothing running. */
async function awaitCalm(cluster) {
  const { lab } = cluster;
  for (const host of HOSTS) await checks.onceSettled(() => lab.onHost(host, "ss -Hltn sport = 22 | grep -q ."));
  const isIdle = async () =>
    expect((await cluster.json("op", "list")).filter(({ state }) => state === "running")).toEqual([]);
  await vi.waitFor(isIdle, { timeout: 40 * 60_000, interval: 2_000 });
}

/** Runs the round's command under its faults, and again until it succeeds. Returns how many faults struck in time. */
async function strikeAndRepeat(cluster, round, { args, converges, hasNoSteps }, commands) {
  const start = () => commands[commands.push(cluster.lab.daemon([...SLIPWAY, ...cluster.services.flags, ...args])) - 1];
  const forEachFault = (stage) =>
    Promise.all(round.faults.map(({ name, host }) => FAULTS[name][stage]?.(cluster, host)));
  const outageMs = round.random.pick(OUTAGES_MS);
  await forEachFault("prepare");
  let command = start();
  const moment = await reachMoment(cluster, command, round, hasNoSteps);
  const isInTime = !hasEnded(command);
  if (isInTime) {
    const lifts = await forEachFault("strike");
    // Once the command has succeeded, a longer outage would show nothing more.
    const succeeded = command.ended.then(([code]) => delay(code === 0 ? 0 : outageMs));
    await Promise.race([delay(outageMs), succeeded]);
    await Promise.all(lifts.map((lift) => lift()));
  }
  await until(() => hasEnded(command));
  await awaitCalm(cluster);
  await forEachFault("clear");
  for (let repeats = 0; command.child.exitCode !== 0 || (converges && repeats === 0); repeats++) {
    expect(repeats, "how often the command has been repeated in vain").toBeLessThan(REPEATS_AT_MOST);
    // What a fault has stopped may need time to start by itself. Some commands are meant to work without it.
    if (repeats > 0) await checks.onceSettled(() => expectControlPlanesUp(cluster, round)).catch(() => undefined);
    command = start();
    await until(() => hasEnded(command));
  }
  const exits = commands.map(({ child }) => child.exitCode).join(", ");
  return {
    struck: isInTime ? round.faults.length : 0,
    story: `${isInTime ? `for up to ${outageMs / 1000} s ${moment}` : "too late"}; exit ${exits}`,
  };
}

async function expectControlPlanesUp({ lab }, { before, after }) {
  for (const master of before.masters.filter((each) => after.masters.includes(each)))
    await lab.onHost(master, "kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 5s get --raw /readyz");
}

async function checkRound(cluster, round, commands, check) {
  const { lab, services } = cluster;
  await lab.useMaster(round.after.masters[0]);
  await checks.onceSettled(() => checks.expectAsWished(cluster, round.after));
  await check?.();
  await checks.expectNoLostWrite(cluster, round.after);
  const events = await cluster.json("audit", "--after", String(cluster.auditPosition));
  cluster.auditPosition = events.at(-1).position;
  checks.expectWholeAudit(events);
  await checks.expectHooksOnce(cluster, round, events);
  const operations = new Set(events.filter(({ data }) => data.sequence).map(({ data }) => data.operation));
  const logs = await Promise.all([...operations].map((id) => cluster.json("op", "logs", id)));
  const printed = (daemons) => daemons.map(({ stdout, stderr }) => stdout + stderr).join("\n");
  checks.expectNoSecret(cluster, {
    "the commands' output": printed(commands),
    "the services' logs": printed(services.started),
    "the audit trail": JSON.stringify(events),
    "the operations' logs": JSON.stringify(logs),
  });
  await checks.onceSettled(() => checks.expectStatusAgrees(cluster, round.after));
}

/** Adds each command that it starts to `commands`, so that a failure can show what they printed. */
export async function playRound(cluster, round, commands) {
  const image = await cluster.newImage(`before-${round.number}`);
  await cluster.json(...image.args);
  image.record();
  cluster.lateCommands.child.stdin.write("keep\n");
  const command = await COMMANDS[round.command](cluster, round);
  const outcome = await strikeAndRepeat(cluster, round, command, commands);
  command.onSuccess?.();
  await checkRound(cluster, round, commands, command.check);
  return outcome;
}
