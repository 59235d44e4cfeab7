import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { connectByKubeconfig } from "../../services/kube/access/kubernetes-api.js";
import { findVolumes } from "../../services/kube/storage/local-volumes.js";
import { eventually, run, temporaryFolder } from "../service/cli/slipway-process.js";
import { BareApiServer } from "../support/bare-api-server.js";
import { BareStoraged } from "../support/nebula/bare-storaged.js";
import { localVolume } from "../support/nebula/lab-storaged.js";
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
import { range, SET, statefulSet } from "../support/nebula/storaged.js";
import { describeInLab } from "../support/real-lab.js";
import { pod } from "../support/workloads.js";

const QUICK = ["--stall-timeout", "2s"];
const quoted = (hosts) => hosts.map((host) => host.replace(/(.*):/, '"$1":'));

describeInLab("scaling storaged on a real API server, with stand-ins for metad and the controllers", () => {
  let api: BareApiServer;
  beforeAll(async () => {
    api = await new BareApiServer().start();
    for (const zone of ["a", "b", "c"])
      await api.call("POST", "/api/v1/nodes", {
        status: { conditions: [{ type: "Ready", status: "True" }] },
        metadata: {
          name: `node-${zone}`,
          labels: { "topology.kubernetes.io/zone": zone, "kubernetes.io/hostname": `node-${zone}` },
        },
      });
  });
  afterAll(() => api.stop());
  const storagedOf = (replicas, terms = {}) => new BareStoraged(api).up(replicas, terms);
  const dataJobs = ({ metad }) => metad.jobs.filter(({ type }) => type !== LEADERS);
  const claimsOf = (templates, ordinals) =>
    templates.flatMap((name) => ordinals.map((ordinal) => `${name}-${SET}-${ordinal}`));
  const reelect = ({ metad }) => metad.balanceLeaders();

  testMishaps(() => storagedOf(3));

  test("without --balance no data moves; with it later it does, and then there is nothing to do", async () => {
    const storaged = await storagedOf(3);
    const { plan, id } = await storaged.scale(5);
    expect([dataJobs(storaged), storaged.metad.copiesOn(storaged.host(4))]).toEqual([[], 0]);
    expect(plan.warnings).toMatchObject([{ code: "SOURCE_MUST_FOLLOW" }]);
    const events = (await run(storaged.home, "audit", "--operation", id)).stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).data);
    const subjects = events
      .filter(({ phase, outcome }) => phase === "storage-leaders" && outcome)
      .map(({ subject }) => subject.split(" ")[1]);
    expect(subjects).toEqual(["people", "città", "roads"]);
    await storaged.scale(5, "--balance");
    await storaged.expectBalanced(5);
    expect((await storaged.scale(5, "--balance")).plan).toMatchObject({ changes: [], steps: [] });
  });

  test("bad input, an old server, and hosts that are not the StatefulSet's are refused", async () => {
    const storaged = await storagedOf(3);
    const { metad, namespace } = storaged;
    expect(await storaged.refuses(2, 0)).toMatchObject({ code: "USAGE" });
    expect(await storaged.refuses(2, 4, "--metad", "a:b")).toMatchObject({ code: "INVALID_METAD" });
    expect(await storaged.refuses(2, 4, "--metad-ca", join(storaged.home, "kubeconfig"))).toMatchObject({
      code: "INVALID_TLS",
    });
    for (const [name, words] of [
      [SET, "is not NAMESPACE/NAME"],
      [`${namespace}/none`, "there is no StatefulSet"],
    ])
      expect(
        (await storaged.ends(storaged.start("storage", "scale", name, "--replicas", "4", "--json"), 2)).said,
      ).toContain(words);
    for (const version of ["2.6.2", "3.0.2"]) {
      metad.version = version;
      expect(await storaged.refuses(3, 4)).toMatchObject({ code: "METAD_TOO_OLD" });
    }
    metad.version = "3.1.0-ent";
    metad.addHosts(["192.0.2.9:9779"]);
    expect(await storaged.refuses(3, 4)).toMatchObject({
      code: "STORAGE_HOSTS_DIFFER",
      message: expect.stringContaining("192.0.2.9"),
    });
  });

  test("a target below a replica factor is refused, and so is a space of that kind that comes in mid-run", async () => {
    const storaged = await storagedOf(5);
    expect(await storaged.refuses(3, 2)).toMatchObject({
      code: "BELOW_REPLICA_FACTOR",
      message: expect.stringContaining("people"),
    });
    const [holding, running] = [holdJob(storaged), storaged.begin(3)];
    await holding;
    storaged.metad.createSpace("wide", 1, 5);
    release(storaged);
    expect((await storaged.ends(running, 1)).problems).toMatchObject([{ code: "BELOW_REPLICA_FACTOR" }]);
    expect([await storaged.replicas(), storaged.metad.hosts.size]).toEqual([5, 5]);
  });

  test("with explicit zones, none is emptied, the plan counts each one's hosts, and data stays within them", async () => {
    const storaged = await storagedOf(4, { zones: ["a", "a", "b", "c"] });
    const { metad } = storaged;
    expect(await storaged.refuses(3, 3)).toMatchObject({
      code: "ZONE_EMPTIED",
      message: expect.stringContaining("zone c"),
    });
    storaged.nodeOf = (ordinal) => (ordinal === 4 ? "node-b" : "node-c");
    await storaged.scale(6, "--balance");
    expect(storaged.hosts(4, 6).map((host) => [metad.hosts.get(host), metad.copiesOn(host) > 0])).toEqual([
      ["b", true],
      ["c", true],
    ]);
    expect((await storaged.scale(5)).plan.changes[0].detail).toContain("hosts left by zone: a: 2, b: 2, c: 1");
    expect([metad.losses, metad.hosts.size, new Set(dataJobs(storaged).map(({ type }) => type))]).toEqual([
      [],
      5,
      new Set([WITHIN_ZONES]),
    ]);
  });

  test.each(["pending", "missing"])(
    "leaving hosts whose pods are %s are named in every drain, and dropped",
    async (fate) => {
      const storaged = await storagedOf(5);
      const { metad } = storaged;
      for (const { name } of [...metad.spaces]) metad.dropSpace(name);
      for (const last of [3, 4]) {
        const zones = [...metad.hosts.values()];
        Object.assign(metad.createSpace(`on-${last}`, 8, 3, [...zones.slice(0, 3), zones[last]]), { zones });
      }
      await storaged.suffer({ 3: fate, 4: fate });
      reelect(storaged);
      await storaged.scale(3);
      expect(dataJobs(storaged).map(({ paras }) => paras)).toEqual(Array(2).fill(quoted(storaged.hosts(3, 5))));
      await storaged.expectBalanced(3);
    },
  );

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

  test("every claim is marked and kept, unmarked when it is used again, and deleted only after its pod", async () => {
    const templates = ["data", "log", "data-1", "coredump"];
    const edit = ({ spec }) =>
      (spec.volumeClaimTemplates = templates.map((name) => ({ ...spec.volumeClaimTemplates[0], metadata: { name } })));
    const storaged = await storagedOf(5, { edit });
    const claimsWith = (kept, spent) =>
      Object.fromEntries([
        ...claimsOf(templates, kept).map((name) => [name, false]),
        ...claimsOf(templates, spent).map((name) => [name, true]),
      ]);
    await storaged.scale(3);
    expect(await storaged.claims()).toEqual(claimsWith(range(0, 3), [3, 4]));
    const path = `${storaged.core("persistentvolumeclaims")}/data-${SET}-3`;
    await api.call("PATCH", path, {
      metadata: { annotations: { "nebula-graph.io/pvc-defer-deleting": "2026-01-01T00:00:00Z" } },
    });
    await storaged.scale(4);
    expect([await storaged.claims(), (await storaged.get(path)).metadata.annotations]).toEqual([
      claimsWith(range(0, 4), [4]),
      undefined,
    ]);

    storaged.fates = { 3: "lingering" };
    expect(await storaged.fails(1, 3, "--delete-claims", "--deadline", "storage-shrink=2s")).toMatchObject({
      code: "STORAGE_PODS_REMAIN",
    });
    expect((await storaged.get(path)).metadata.deletionTimestamp).toBeUndefined();
    storaged.fates = {};
    await api.call("PATCH", path, { metadata: { finalizers: ["example.com/hold"] } });
    expect(await storaged.fails(1, 3, "--delete-claims", "--deadline", "storage-claims=3s")).toMatchObject({
      code: "CLAIMS_REMAIN",
      message: expect.stringContaining(`data-${SET}-3`),
    });
    expect(await storaged.refuses(3, 4)).toMatchObject({ code: "CLAIM_TERMINATING" });
    await api.call("PATCH", path, { metadata: { finalizers: [] } });
    await storaged.scale(3, "--delete-claims");
    expect(await storaged.claims()).toEqual(claimsWith(range(0, 3), []));
  });

  test("a StatefulSet that deletes claims by itself needs --delete-claims", async () => {
    const storaged = await storagedOf(4, {
      edit: ({ spec }) => (spec.persistentVolumeClaimRetentionPolicy = { whenScaled: "Delete" }),
    });
    expect(await storaged.refuses(3, 3)).toMatchObject({ code: "CLAIMS_WOULD_GO" });
  });

  test("replicas that never start, or are Ready but not online, time out; going back drops their hosts", async () => {
    const storaged = await storagedOf(3);
    storaged.fates = { 3: "pending", 4: "offline" };
    const { code, output, next } = await storaged.fails(1, 5, "--balance", "--deadline", "storage-ready=3s");
    expect([code, ...output.split("\n")]).toEqual([
      "STORAGE_NOT_READY",
      `${SET}-3: it is not Ready: Pending`,
      `${SET}-4: it is Ready, but not online in the database`,
    ]);
    expect(next).toContain("--replicas 3");
    await storaged.scale(3);
    expect(dataJobs(storaged)).toEqual([]);
    await storaged.expectBalanced(3);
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

  test("settling for fewer new replicas still balances those that came", async () => {
    const storaged = await storagedOf(3);
    storaged.fates = { 4: "pending" };
    await storaged.fails(1, 5, "--balance", "--deadline", "storage-ready=2s");
    await storaged.scale(4, "--balance");
    await storaged.expectBalanced(4);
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

  test("a host's data is what pods write to its folders, and claims that reach no other node", async () => {
    const { namespace, core } = new BareStoraged(api);
    const set = statefulSet(namespace, 9, { volumeMounts: [] });
    await api.call("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
    await api.call("POST", `/apis/apps/v1/namespaces/${namespace}/statefulsets`, {
      ...set,
      spec: { ...set.spec, volumeClaimTemplates: [] },
    });
    const folder = (name, path, mount = {}, metadata = {}) => {
      const made = pod(
        name,
        { nodeName: "node-c", volumes: [{ name: "v", ...(path ? { hostPath: { path } } : { emptyDir: {} }) }] },
        metadata,
      );
      made.spec.containers[0].volumeMounts = [{ name: "v", mountPath: "/v", ...mount }];
      return api.call("POST", core("pods"), made);
    };
    const ownedBy = (kind) => ({ ownerReferences: [{ apiVersion: "v1", kind, name: "owner", uid: "1" }] });
    const claim = async (name, node, metadata = {}) => {
      const volume = await api.call("POST", "/api/v1/persistentvolumes", localVolume(name, node, { namespace, name }));
      const spec = {
        volumeName: name,
        accessModes: volume.spec.accessModes,
        resources: { requests: volume.spec.capacity },
      };
      await api.call("POST", core("persistentvolumeclaims"), { metadata: { name, ...metadata }, spec });
    };
    await Promise.all([
      folder("search", "/usr/share/search/data"),
      folder("logs", "/var/log/pods"),
      folder("modules", "/usr/lib/modules"),
      folder("reader", "/srv", { readOnly: true }),
      folder("scratch", ""),
      folder("agent", "/srv", {}, ownedBy("DaemonSet")),
      claim("unused", "node-c"),
      claim("elsewhere", "node-b"),
      claim("ephemeral", "node-c", ownedBy("Pod")),
      folder(`${SET}-7`, "/usr/lib/nebula"),
      folder(`${SET}-8`, ""),
    ]);
    const found = await findVolumes(await connectByKubeconfig(api.kubeconfig), ["node-c"]);
    expect(found.map(({ description }) => description).filter((each) => each.includes(namespace))).toEqual([
      `the volume unused (claim ${namespace}/unused)`,
      `the folder /usr/lib/nebula (pod ${namespace}/${SET}-7)`,
      `the folder v (pod ${namespace}/${SET}-8)`,
      `the folder /usr/share/search/data (pod ${namespace}/search)`,
    ]);
  });
});
