import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually, run, temporaryFolder } from "../service/cli/slipway-process.js";
import { dataJobs, reelect, useApiWithZones } from "../support/nebula/api-with-zones.js";
import {
  ACROSS_ZONES,
  FAILED,
  FINISHED,
  INVALID,
  LEADERS,
  STOPPED,
  WITHIN_ZONES,
} from "../support/nebula/meta-model.js";
import { holdJob, release, testMishaps } from "../support/nebula/mishaps.js";
import { SET } from "../support/nebula/storaged.js";
import { describeInLab } from "../support/real-lab.js";

const QUICK = ["--stall-timeout", "2s"];

// The API server is real. metad and the controllers are stand-ins.
describeInLab("faults while storaged is scaled", () => {
  const { api, storagedOf } = useApiWithZones();

  testMishaps(() => storagedOf(3));

  test("a job that finished proves nothing: data that comes back is moved again, or else nothing is dropped", async () => {
    const storaged = await storagedOf(5);
    const { metad } = storaged;
    const putBack = () => metad.spaces[1].parts[0].peers.splice(0, 1, storaged.host(4));
    metad.after = ({ name }) => void (name === "listHosts" && putBack() && reelect(storaged));
    expect(await storaged.fails(1, 3)).toMatchObject({ code: "STORAGE_NOT_EMPTY" });
    expect([await storaged.replicas(), metad.writes.filter((write) => write.startsWith("drop"))]).toEqual([5, []]);
    metad.after = () => undefined;
    metad.before = ({ write }) => void (write === "dropHosts" && putBack() && reelect(storaged));
    expect(await storaged.fails(1, 3)).toMatchObject({ code: "METAD_RELATED_SPACE_EXISTS" });
    metad.before = () => undefined;
    await storaged.scale(3);
    await storaged.expectBalanced(3);
  });

  test("a batch that metad refuses as a whole, or whose answer is lost, is sent again only as far as it is needed", async () => {
    const storaged = await storagedOf(3);
    const { metad, host } = storaged;
    const rivals = { addHosts: () => metad.addHosts([host(3)]), dropHosts: () => metad.dropHosts([host(4)]) };
    metad.before = ({ write }) => void (rivals[write]?.() || delete rivals[write]);
    metad.after = ({ write, request }) => /Hosts/.test(write) && request[1].length === 1 && "hang up";
    await storaged.scale(5);
    await storaged.scale(3);
    const both = `${host(3)} ${host(4)}`;
    expect(metad.writes.filter((write) => /Hosts/.test(write))).toEqual([
      `addHosts ${both}`,
      `addHosts ${host(4)}`,
      `dropHosts ${both}`,
      `dropHosts ${host(3)}`,
    ]);
    await storaged.expectBalanced(3);
    metad.before = ({ name, request }) => name === "listHosts" && request[1] === 3 && -2001;
    expect(await storaged.refuses(1, 5)).toMatchObject({ code: "METAD_NO_HOSTS" });
  });

  test("another party's job, which metad gives back instead of a new one, is awaited and not adopted", async () => {
    const storaged = await storagedOf(5);
    const { metad } = storaged;
    metad.before = ({ write }) =>
      void (write === "add" && metad.jobs.length === 0 && metad.addJob(metad.spaces[0].id, ACROSS_ZONES));
    metad.holds = (job) => job.paras.length === 0 && job.type === ACROSS_ZONES;
    const running = storaged.begin(3);
    await running.prints("job ");
    release(storaged);
    await storaged.ends(running);
    expect(dataJobs(storaged).map(({ paras, status }) => [paras.length, status])).toEqual(
      [0, 2, 2, 2].map((count) => [count, FINISHED]),
    );
    await storaged.expectBalanced(3);
  });

  test("a change of replicas by someone else stops the run, and another installation is refused meanwhile", async () => {
    const storaged = await storagedOf(5);
    const [holding, running] = [holdJob(storaged), storaged.begin(3)];
    await holding;
    const { home, metad, namespace } = storaged;
    const terms = ["--kubeconfig", join(home, "kubeconfig"), "--metad", metad.members[0].name, "--yes"];
    const other = (elsewhere) =>
      run(elsewhere, "storage", "scale", `${namespace}/${SET}`, "--replicas", "4", "--balance", ...terms);
    expect(await other(temporaryFolder())).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("another Slipway"),
    });
    await api.call("PATCH", storaged.setPath, { spec: { replicas: 6 } });
    release(storaged);
    expect((await storaged.ends(running, 1)).problems).toMatchObject([{ code: "STORAGE_CHANGED" }]);
    expect(await other(temporaryFolder())).toMatchObject({ code: 0 });
    await storaged.expectBalanced(4);
  });

  test("recovery is bounded, a job with no plan is replaced, and another party's failed job is named", async () => {
    const storaged = await storagedOf(5);
    const { metad } = storaged;
    metad.failsMove = (move, job) => move === job.moves.at(-1);
    expect(await storaged.fails(1, 3, ...QUICK)).toMatchObject({
      code: "STORAGE_JOB_FAILED",
      output: expect.stringMatching(/^partition \d+: graph-storaged-\d.*->/),
    });
    expect(metad.jobs.map(({ status, recoveries }) => [status, recoveries])).toEqual([
      [STOPPED, 2],
      [FAILED, 2],
    ]);

    metad.failsMove = () => false;
    metad.recoverJobs = () => 0;
    metad.failsPlan = (job) => job.space === metad.spaces[1].id;
    expect(await storaged.fails(1, 3, ...QUICK)).toMatchObject({
      message: expect.stringContaining("E_BALANCER_FAILURE"),
    });
    expect(metad.jobs.map(({ status }) => status)).toEqual([STOPPED, STOPPED, FINISHED, STOPPED, FAILED]);
    expect(metad.writes.filter((write) => write.startsWith("recover")).length).toBe(5);

    metad.failsPlan = () => false;
    const foreign = Object.assign(metad.addJob(metad.spaces[2].id, WITHIN_ZONES), { status: FAILED });
    expect(await storaged.fails(1, 3, ...QUICK)).toMatchObject({
      code: "STORAGE_JOB_BLOCKED",
      next: expect.stringContaining(`STOP JOB ${foreign.id}`),
    });
    metad.stopJob(foreign.space, foreign.id);
    await storaged.scale(3);
    await storaged.expectBalanced(3);
  });

  test.each([
    ["is stopped", (job, metad) => metad.stopJob(job.space, job.id), "STORAGE_JOB_STOPPED"],
    ["turns invalid", (job) => Object.assign(job, { status: INVALID }), "STORAGE_JOB_INVALID"],
    ["vanishes", (_, metad) => metad.jobs.pop(), "METAD_JOB_NOT_IN_SPACE"],
    ["gets no further", () => undefined, "STORAGE_JOB_STALLED"],
  ])("the wait for a job that %s ends with a reason, and the same command finishes", async (_, befall, code) => {
    const storaged = await storagedOf(5);
    const [holding, running] = [holdJob(storaged), storaged.begin(3, "--stall-timeout", "4s")];
    const job = await holding;
    await running.prints(`job ${job.id}: `);
    befall(job, storaged.metad);
    expect((await storaged.ends(running, 1)).problems).toMatchObject([{ code }]);
    expect(await storaged.replicas()).toBe(5);
    release(storaged);
    await storaged.scale(3);
    await storaged.expectBalanced(3);
  });

  test("Ctrl-C stops the job and leaves the replicas; `op resume` carries on from the spaces that are done", async () => {
    const storaged = await storagedOf(5);
    const [holding, running] = [holdJob(storaged, 1), storaged.begin(3)];
    const job = await holding;
    running.pressCtrlC();
    const { id, state } = await storaged.ends(running, 1);
    expect([state, job.status, await storaged.replicas()]).toEqual(["cancelled", STOPPED, 5]);
    release(storaged);
    expect(await run(storaged.home, "op", "resume", id)).toMatchObject({ code: 0 });
    expect(dataJobs(storaged).map(({ space }) => space)).toEqual([1, 2, 2, 3]);
    await storaged.expectBalanced(3);
  });

  test("after a failure between the drop and the shrink, a new plan drains nothing, and either target can be reached", async () => {
    const storaged = await storagedOf(5);
    const failToShrink = async () => {
      api.intercept = (_, path) => path.endsWith("/scale") && 403;
      expect(await storaged.fails(1, 3)).toMatchObject({ phase: "storage-shrink" });
      api.intercept = () => undefined;
    };
    await failToShrink();
    await storaged.scale(5, "--balance");
    await storaged.expectBalanced(5);
    await failToShrink();
    const known = dataJobs(storaged).length;
    await storaged.scale(3);
    expect(dataJobs(storaged).length).toBe(known);
    await storaged.expectBalanced(3);
  });

  test("no data moves while a host that stays is offline, or a partition lacks a copy, a quorum or a leader", async () => {
    const storaged = await storagedOf(5);
    const { metad } = storaged;
    const codesWith = async (fates) => {
      await storaged.suffer(fates);
      reelect(storaged);
      if (!fates[1] && !fates[4]) metad.spaces[0].parts[0].leader = undefined;
      return new Set((await storaged.ends(storaged.begin(3), 3)).error.problems.map(({ code }) => code));
    };
    expect(await codesWith({ 1: "offline" })).toContain("STORAGE_HOST_OFFLINE");
    expect(await codesWith({ 4: "offline" })).toEqual(new Set(["PARTITION_OFFLINE"]));
    expect(await codesWith({ 3: "offline", 4: "offline" })).toContain("PARTITION_WITHOUT_QUORUM");
    expect(await codesWith({})).toEqual(new Set(["PARTITION_WITHOUT_LEADER"]));
    expect(metad.writes).toEqual([]);

    reelect(storaged);
    metad.after = ({ write }) => void (write === "add" && Object.assign(storaged.fates, { 0: "offline" }));
    metad.holds = () => metad.online.has(storaged.host(0));
    expect(await storaged.fails(1, 3, ...QUICK)).toMatchObject({ code: "STORAGE_HOST_OFFLINE" });
    expect(metad.writes.length).toBe(1);
  });

  test("a leader balance is awaited, and its failure fails the operation", async () => {
    const storaged = await storagedOf(3);
    const { metad } = storaged;
    metad.failsPlan = ({ type }) => type === LEADERS;
    expect(await storaged.fails(1, 5, "--balance")).toMatchObject({
      code: "STORAGE_JOB_FAILED",
      phase: "storage-leaders",
    });
    metad.failsPlan = () => false;
    const { id } = await storaged.scale(5, "--balance");
    expect((await run(storaged.home, "op", "logs", id)).stdout).toContain(`job ${metad.jobs.at(-1).id} finished`);
    expect(dataJobs(storaged).length).toBe(3);
    await storaged.expectBalanced(5);
  });

  test("no success is reported while the StatefulSet cannot be resized, and no record is left after one", async () => {
    const storaged = await storagedOf(4);
    const leases = () => api.list(`/apis/coordination.k8s.io/v1/namespaces/${storaged.namespace}/leases`);
    api.intercept = (_, path) => path.endsWith("/scale") && 503;
    const running = storaged.begin(3);
    await running.prints("storage-shrink: trying again");
    expect([await storaged.replicas(), (await leases()).length]).toEqual([4, 1]);
    api.intercept = () => undefined;
    await storaged.ends(running);
    await eventually(() => storaged.expectBalanced(3));
    expect(await leases()).toEqual([]);
  });

  test("a cancel during the drop follows through to the shrink, which no pod of an ordered StatefulSet holds up", async () => {
    const storaged = await storagedOf(5, { edit: ({ spec }) => (spec.podManagementPolicy = "OrderedReady") });
    storaged.fates = { 3: "lingering", 4: "lingering" };
    storaged.metad.after = async ({ write }) => {
      if (write !== "dropHosts") return;
      const [, id] = /Operation (\w+)/.exec(running.printed.stderr);
      await run(storaged.home, "op", "cancel", id);
    };
    const running = storaged.begin(3);
    const terminating = async () =>
      (await api.list(storaged.core("pods"))).filter(({ metadata }) => metadata.deletionTimestamp);
    await eventually(async () => expect((await terminating()).length).toBe(2));
    storaged.fates = {};
    expect([(await storaged.ends(running, 1)).state, await storaged.replicas()]).toEqual(["cancelled", 3]);
    await storaged.scale(3);
    await storaged.expectBalanced(3);
  });
});
