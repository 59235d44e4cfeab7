import { expect, test, vi } from "vitest";
import { ACROSS_ZONES, FINISHED, RUNNING, STOPPED } from "./meta-model.js";

const until = (check) => vi.waitUntil(check, { timeout: 180_000, interval: 25 });

/** Holds the first data job of the space with this index in mid-run, and gives it. */
export function holdJob({ metad }, spaceIndex = 0) {
  const [{ id }, known] = [metad.spaces[spaceIndex], metad.jobs.length];
  const isHeld = (job) =>
    metad.jobs.indexOf(job) >= known &&
    job.space === id &&
    job.type === ACROSS_ZONES &&
    job.current &&
    job.current !== job.moves[0];
  let held: unknown;
  metad.holds = (job) => {
    if (isHeld(job)) held ??= job;
    return job === held;
  };
  return until(() => held);
}

export const release = ({ metad }) => (metad.holds = () => false);

/** Kills the CLI as each step begins, and after each write to metad before its answer. Gives the number of kills. */
async function killedEverywhere(storaged, replicas, ...flags) {
  const seen = new Set();
  for (let kills = 0; ; kills++) {
    const running = storaged.begin(replicas, ...flags);
    const kill = () => running.child.kill("SIGKILL") && "hang up";
    storaged.metad.after = ({ write }) => write && kill();
    let said = "";
    running.child.stderr.on("data", (text) => {
      said += text;
      const fresh = [...said.matchAll(/Z (.* storage-\w+): started/g)]
        .map(([, step]) => step)
        .filter((step) => !seen.has(step));
      for (const step of fresh) seen.add(step);
      if (fresh.length > 0) kill();
    });
    const { code, stderr } = await running.ended;
    storaged.metad.after = () => undefined;
    if (code === null) continue;
    expect(code, stderr).toBe(0);
    return { kills, steps: seen.size };
  }
}

/** Each takes a storaged of three replicas and three spaces to five and back. */
export function testMishaps(storagedOfThree) {
  const thereAndBack = (title, each) =>
    test(title, async () => {
      const storaged = await storagedOfThree();
      for (const [replicas, ...flags] of [[5, "--balance"], [3]]) {
        const known = storaged.metad.jobs.length;
        await each(storaged, { replicas, flags, jobs: () => storaged.metad.jobs.slice(known) });
        await storaged.expectBalanced(replicas);
      }
    });

  thereAndBack(
    "killed at each step and after each write, it resumes, and submits no job twice",
    async (storaged, { replicas, flags, jobs }) => {
      const known = storaged.metad.writes.length;
      const { kills, steps } = await killedEverywhere(storaged, replicas, ...flags);
      expect(steps).toBe(replicas === 5 ? 10 : 12);
      expect(kills).toBeGreaterThan(steps);
      // Each space has a data job, and one job balances the leaders of all. The fifth write adds or drops the hosts.
      expect(jobs().map(({ status }) => status)).toEqual(Array(4).fill(FINISHED));
      expect(storaged.metad.writes.length - known).toBe(5);
    },
  );

  thereAndBack(
    "a job whose move fails once is recovered without a person",
    async (storaged, { replicas, flags, jobs }) => {
      storaged.metad.failsMove = (move, job) => job.recoveries === 0 && move === job.moves.at(-1);
      await storaged.scale(replicas, ...flags);
      storaged.metad.failsMove = () => false;
      expect(jobs().map(({ recoveries }) => recoveries)).toEqual([1, 1, 1, 0]);
    },
  );

  thereAndBack(
    "when metad's leader changes in mid-job, the job that it leaves behind is recovered",
    async (storaged, { replicas, flags }) => {
      const { metad } = storaged;
      const [holding, running] = [holdJob(storaged, 1), storaged.begin(replicas, ...flags, "--stall-timeout", "10s")];
      const job = await holding;
      metad.elect((metad.leader + 1) % 3);
      release(storaged);
      await storaged.ends(running);
      expect(job).toMatchObject({ status: FINISHED, recoveries: 1 });
    },
  );

  thereAndBack(
    "a space that is made in mid-run is taken along, and one that is dropped is skipped",
    async (storaged, { replicas, flags }) => {
      const { metad } = storaged;
      const [holding, running] = [holdJob(storaged), storaged.begin(replicas, ...flags)];
      await holding;
      // On the way out, as if it had been made before the new hosts were online.
      const zones = [...metad.hosts.values()];
      for (const name of ["late", "later"])
        Object.assign(metad.createSpace(`${name}-${replicas}`, 6, 3, zones.slice(replicas === 5 ? 0 : 2).slice(0, 3)), {
          zones,
        });
      for (const index of [2, 0]) metad.dropSpace(metad.spaces[index].name);
      await storaged.ends(running);
      expect(metad.spaces.length).toBe(3);
    },
  );

  test("when the target changes in mid-job, that job is stopped, and passes for no other", async () => {
    const storaged = await storagedOfThree();
    const interrupt = async (replicas, ...flags) => {
      const [holding, running] = [holdJob(storaged), storaged.begin(replicas, ...flags)];
      const job = await holding;
      running.child.kill("SIGKILL");
      await running.ended;
      return job;
    };
    const takeOver = async (job, replicas, ...flags) => {
      expect(job.status).toBe(RUNNING);
      const running = storaged.begin(replicas, ...flags);
      await until(() => job.status === STOPPED);
      // The stopped job's last move is still under way, and may be to a host that is now to leave.
      await until(() => /^add\b/.test(storaged.metad.writes.at(-1)));
      expect(storaged.metad.jobs.at(-1)).toBe(job);
      release(storaged);
      await storaged.ends(running);
      await storaged.expectBalanced(replicas);
    };
    await takeOver(await interrupt(5, "--balance"), 4, "--balance");
    await takeOver(await interrupt(3), 5, "--balance");
    await storaged.scale(3);
    await storaged.expectBalanced(3);
  });
}
