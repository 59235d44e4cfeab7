import { expect, test } from "vitest";
import { AUDIT_STREAM, SET_ASIDE_STREAM, setAuditRetention } from "../../../lib/bus/bus.js";
import { AccessScope } from "../../../lib/config/access-scope.js";
import { StepPermit } from "../../../lib/steps/step-permit.js";
import { readAudit } from "../../../services/orchestrator/api/operation-service.js";
import { ClusterLease } from "../../../services/orchestrator/engine/cluster-lease.js";
import { recordStart } from "../../../services/orchestrator/engine/cluster-record.js";
import { Journal } from "../../../services/orchestrator/engine/journal/journal.js";
import { Operations } from "../../../services/orchestrator/engine/operations.js";
import { ModelCluster, masters, workers } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { audited, expectWholeAudit, journalPlan, pauseAt, SERVICES, stage, until } from "./staged-operation.js";

const OWNER = { name: "owner", accessScope: new AccessScope({}) };

const SUCCEEDED = "OPERATION_STATE_SUCCEEDED";

test("a busy cluster refuses a second writer", async () => {
  const pause = pauseAt("init 1");
  const { finish, steps, operations } = await stage(pause.act);
  const ending = finish();
  await until(() => expect(steps).toContain("init 1"));
  await expect(operations.exclusively("c", "me", async () => undefined)).rejects.toThrow(/busy with the operation op/);
  pause.release();
  await ending;
});

test("an orchestrator that has lost its lease can write neither the journal nor the cluster's record", async () => {
  const { context, connect, finish } = await stage(() => undefined);
  const lease = await ClusterLease.take(context.records.leases, "c", "op");
  const stale = await Journal.load(context, "op");
  await context.records.leases.clear();
  await finish(new Operations(await connect("orchestrator")));
  await context.records.clusters.delete("c");

  await expect(stale.append({ type: "EVENT_TYPE_ENDED" })).rejects.toThrow(/wrong last sequence/);
  await expect(recordStart(context, stale, lease)).rejects.toThrow(/no longer holds/);
  expect(await context.records.clusters.get("c")).toBeUndefined();
  await expectWholeAudit(context);
});

test("a service stops acting on a step once its orchestrator has lost the cluster", async () => {
  const pause = pauseAt("init 1");
  let verdict: Promise<unknown> | undefined;
  const { steps, context, operations } = await stage(async (name, step) => {
    await pause.act(name);
    if (name === "init 1") verdict = step.change({ title: "kubeadm", text: "" }).catch((error) => error.message);
  });
  await operations.resume("op", "me");
  await until(() => expect(steps).toContain("init 1"));
  await context.records.leases.clear();
  pause.release();
  await until(async () => expect(await verdict).toMatch(/no orchestrator is waiting/));
});

test("a stopping orchestrator finishes its steps and hands the rest over, so that none runs twice", async () => {
  const pause = pauseAt("init 1");
  const { steps, operations, context, connect } = await stage(pause.act);
  await operations.resume("op", "me");
  await until(() => expect(steps).toContain("init 1"));
  operations.driver.handOver();
  pause.release();
  await operations.driver.drain();
  expect(await operations.catalogue.get("op")).toMatchObject({ interrupted: true });
  await expect(operations.resume("op", "me")).rejects.toThrow(/is stopping/);

  const next = new Operations(await connect("orchestrator"));
  await next.takeOverInterrupted();
  await next.driver.drain();
  expect((await next.catalogue.get("op")).state).toBe(SUCCEEDED);
  expect(new Set(steps).size).toBe(steps.length);
  await expectWholeAudit(context);
});

test("a stopping service finishes its step, and one that joins in mid-operation does the rest", async () => {
  const pause = pauseAt("init 1");
  const { steps, finish, running, addWorker, context } = await stage(pause.act);
  const ending = finish();
  await until(() => expect(steps).toContain("init 1"));
  const drained = running.kube.drain();
  await addWorker("kube");
  pause.release();
  await drained;
  expect((await ending).state).toBe("succeeded");
  expect(new Set(steps).size).toBe(steps.length);
  const done = (await audited(context, "slipway.audit.c.op.step-succeeded")).map(({ data }) => data);
  const workerOf = (phase) => done.find((step) => step.phase === phase).worker;
  expect(workerOf("init")).not.toBe(workerOf("save-state"));
});

test("a pool's commands wait for that pool's service, and say that it is missing", async () => {
  const settings = { pools: ["harbour"] };
  const { steps, finish, addWorker, context } = await stage(() => undefined, {
    services: ["registry", "kube"],
    settings,
    pool: "harbour",
  });
  await addWorker("host-agent", { pools: ["default"] });
  const ending = finish();
  await until(async () => {
    const [retried] = await audited(context, "slipway.audit.c.op.step-retried");
    expect(retried.data.problems[0].message).toBe('no host-agent service is running for the pool "harbour"');
  });
  expect(steps).toEqual(["registry-authority"]);
  await addWorker("host-agent");
  expect((await ending).state).toBe("succeeded");
  expect(new Set(steps).size).toBe(steps.length);
});

test("a small operation finishes while a large one keeps its share of the slots busy", async () => {
  const pause = pauseAt("blocked");
  let [busy, busiest] = [0, 0];
  const act = async (name, { command }) => {
    if (command.operation !== "op" || !name.startsWith("preflight")) return;
    busiest = Math.max(busiest, ++busy);
    await pause.act("blocked");
    busy--;
  };
  const hosts = [...masters(1), ...workers(...Array.from({ length: 40 }, (_, index) => index + 2))];
  const { finish, operations, context } = await stage(act, { hosts, settings: { slots: 4 } });
  const ending = finish();
  await until(() => expect(busy).toBe(3));
  await journalPlan(context, new ModelCluster().plan(masters(1)), { id: "small", cluster: "other" });
  await operations.resume("small", "me");
  await until(async () => expect((await operations.catalogue.get("small")).state).toBe(SUCCEEDED));
  pause.release();
  expect([(await ending).state, busiest]).toEqual(["succeeded", 3]);
});

test("malformed messages are set aside and reported, and block nothing", async () => {
  const pause = pauseAt("init 1");
  const { steps, finish, context } = await stage(pause.act);
  const { jetStream, manager } = context.bus;
  await jetStream.publish("slipway.journal.op", "{not a page");
  await jetStream.publish("slipway.audit.c.op.noise", "{not an event");
  const ending = finish();
  await until(() => expect(steps).toContain("init 1"));
  const subjects = [...SERVICES.map((name) => `slipway.cmd.${name}.default.rootfs`), "slipway.result.default.op"];
  for (const subject of subjects) for (const junk of ["", "{not protobuf"]) await jetStream.publish(subject, junk);
  pause.release();
  expect((await ending).state).toBe("succeeded");

  await until(async () => expect(await audited(context, "slipway.audit.*.*.message-set-aside")).toHaveLength(8));
  const kept = await manager.streams.getMessage(SET_ASIDE_STREAM, { last_by_subj: "slipway.aside.result.default.op" });
  expect(kept.string()).toBe("{not protobuf");
  const read = [];
  for await (const { event } of readAudit(context.bus, OWNER, { operation: "op" }))
    read.push(JSON.parse(event).data.sequence);
  expect(read).toEqual(read.map((_, index) => index + 1));
});

test("a command that NATS has lost is sent again", async () => {
  const pause = pauseAt("rootfs 1");
  const { steps, finish, context } = await stage(pause.act, { hosts: masters(1) });
  const ending = finish();
  await until(() => expect(steps).toContain("rootfs 1"));
  const { jetStream } = context.bus;
  const publish = jetStream.publish.bind(jetStream);
  jetStream.publish = async (subject, ...rest) => {
    if (!subject.endsWith(".init")) return publish(subject, ...rest);
    jetStream.publish = publish;
    return { seq: 1_000_000 };
  };
  pause.release();
  expect((await ending).state).toBe("succeeded");
  const [retried] = await audited(context, "slipway.audit.c.op.step-retried");
  expect(retried.data).toMatchObject({ phase: "init", problems: [{ code: "COMMAND_LOST" }] });
});

test("the audit can be replayed from a position or a time, and its retention can be set", async () => {
  const { finish, context } = await stage(() => undefined, { hosts: masters(1) });
  await finish();
  const read = async (request) => {
    const entries = [];
    for await (const entry of readAudit(context.bus, OWNER, request)) entries.push(entry);
    return entries;
  };
  const all = await read({});
  expect(await read({ afterPosition: all[9].position })).toEqual(all.slice(10));
  expect([await read({ since: "2000-01-01" }), await read({ since: "2999-01-01T00:00:00Z" })]).toEqual([all, []]);
  await expect(read({ since: "yesterday" })).rejects.toThrow(/not a time/);

  await setAuditRetention(context.bus, 30);
  expect((await context.bus.manager.streams.info(AUDIT_STREAM)).config.max_age).toBe(30 * 86_400e9);
});

test("a later delivery of a command takes the step from an earlier one", async () => {
  const pause = pauseAt("init 1");
  const { steps, commands, finish, context } = await stage(pause.act);
  const ending = finish();
  await until(() => expect(steps).toContain("init 1"));
  const [later, earlier] = [2, 1].map((delivery) => new StepPermit(context, commands.get("init 1"), delivery));
  await later.confirm();
  await expect(earlier.confirm()).rejects.toThrow(/no orchestrator is waiting/);
  later.close();
  pause.release();
  await ending;
});
