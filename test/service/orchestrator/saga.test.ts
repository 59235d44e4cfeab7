import { expect, test, vi } from "vitest";
import { AUDIT_STREAM } from "../../../lib/bus/bus.js";
import { readStream } from "../../../lib/bus/read-stream.js";
import { clusterSpecCodec, planCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { failed, transient } from "../../../lib/errors/slipway-error.js";
import { PHASES } from "../../../lib/steps/phases.js";
import { StepWorker } from "../../../lib/steps/step-worker.js";
import { Journal } from "../../../services/orchestrator/operations/journal.js";
import { Operations } from "../../../services/orchestrator/operations/operations.js";
import { realNats } from "../../support/real-nats.js";
import { at, ModelCluster, masters, workers } from "../../unit/services/orchestrator/plan/model-cluster.js";

const HOSTS = [...masters(1, 2, 3), ...workers(4, 5)];
const BROKEN = { code: "BROKEN", message: "it broke" };
const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });

/** The real runner, bus and workers, with `act` standing in for what each step does on its host. */
async function stage(act, { model = new ModelCluster(), hosts = HOSTS, keepFailedHosts = false } = {}) {
  const connect = await realNats();
  const steps = [];
  const commands = new Map();
  const handler = async ({ command }) => {
    const name = `${command.phase} ${command.host?.address.split(".")[3] ?? ""}`.trim();
    steps.push(name);
    commands.set(name, command);
    await act(name);
  };
  const handlers = Object.fromEntries(Object.keys(PHASES).map((phase) => [phase, handler]));
  for (const service of ["host-agent", "registry", "kube"]) {
    await new StepWorker(await connect(service), service, handlers, undefined).start();
  }

  const context = await connect("orchestrator");
  const { vault, bus } = context;
  const draft = model.plan(hosts);
  const plan = planCodec.create({
    ...draft.plan,
    ...{ version: 1, cluster: "c", pool: "default" },
    recipeRef: await vault.put("default", recipeCodec, draft.recipe),
    specRef: await vault.put("default", clusterSpecCodec, clusterSpecCodec.create({ hosts })),
  });
  const planRef = await vault.put("default", planCodec, plan);
  await Journal.begin(
    bus,
    "op",
    { cluster: "c", pool: "default", workflow: "apply", planRef, keepFailedHosts },
    plan,
    "me",
  );
  const operations = new Operations(context);
  const finish = async (by = operations) => {
    await by.resume("op", "me");
    await by.drain();
    const { state, hosts: outcomes } = await by.get("op");
    const word = (value) => value.replace("OPERATION_STATE_", "").toLowerCase();
    return {
      state: word(state),
      hosts: outcomes.map((each) => word(each.state) + (each.rolledBack ? ", rolled back" : "")),
    };
  };
  const on = (number) => steps.filter((name) => name.endsWith(` ${number}`)).map((name) => name.split(" ")[0]);
  return { steps, commands, on, finish, operations, context, connect };
}

const failAt =
  (...names) =>
  (name) => {
    if (names.includes(name)) throw failed(BROKEN);
  };

function pauseAt(paused) {
  let release: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  return { act: (name) => (name === paused ? released : undefined), release };
}

test("hosts move on their own, and masters join one at a time after the first", async () => {
  const pause = pauseAt("join-master 2");
  const { steps, finish } = await stage((name) =>
    name === "rootfs 3" ? until(() => expect(steps).toContain("join-master 2")) : pause.act(name),
  );
  const ending = finish();
  await until(() => expect(steps).toEqual(expect.arrayContaining(["node-ready 4", "node-ready 5", "api-proxy 3"])));
  expect(steps).not.toContain("join-master 3");
  expect(steps.indexOf("init 1")).toBeLessThan(steps.indexOf("join-worker 4"));
  pause.release();
  expect(await ending).toEqual({ state: "succeeded", hosts: Array(5).fill("succeeded") });
  expect(steps.at(-1)).toBe("save-state");
  expect(new Set(steps).size).toBe(steps.length);
});

test("a master that fails to join is rolled back in reverse order, while the others finish", async () => {
  const { on, finish, commands, context } = await stage(failAt("join-master 2"));
  const { state, hosts } = await finish();
  expect([state, ...hosts]).toEqual([
    "failed",
    "succeeded",
    "failed, rolled back",
    "succeeded",
    "succeeded",
    "succeeded",
  ]);
  expect(
    on(2)
      .slice(on(2).indexOf("join-master") + 1)
      .join(" "),
  ).toBe(
    "leave-etcd reset delete-node remove-api-proxy remove-registry-client remove-registry " +
      "remove-container-runtime remove-host-aliases remove-rootfs release-host",
  );
  expect(commands.get("save-state").registryHosts.map(({ address }) => address)).toEqual([at(1), at(3)]);
  expect((await context.records.clusters.get("c")).removedHosts).toEqual([at(2)]);
});

test("a rollback undoes only what was started, and not at all if the host is to be kept", async () => {
  const rolled = await stage(failAt("host-aliases 4"));
  await rolled.finish();
  expect(rolled.on(4)).toEqual(["preflight", "host-aliases", "remove-host-aliases", "release-host"]);
  const kept = await stage(failAt("host-aliases 4"), { keepFailedHosts: true });
  expect((await kept.finish()).hosts[3]).toBe("failed");
  expect(kept.on(4)).toEqual(["preflight", "host-aliases"]);
});

test("a failed init puts every host back, and leaves no record", async () => {
  const { steps, finish, context } = await stage(failAt("init 1"));
  expect((await finish()).hosts).toEqual(["failed, rolled back", ...Array(4).fill("cancelled, rolled back")]);
  expect(steps.filter((name) => /^(join|save)/.test(name))).toEqual([]);
  expect(await context.records.clusters.get("c")).toBeUndefined();
});

test("no host is removed once its replacement has failed", async () => {
  const model = new ModelCluster();
  model.apply(HOSTS);
  const { on, finish } = await stage(failAt("join-worker 6"), { model, hosts: [...HOSTS.slice(0, 4), ...workers(6)] });
  expect((await finish()).hosts).toEqual(["failed, rolled back", "cancelled"]);
  expect(on(5)).toEqual([]);
});

test("a passing fault is retried, and a lasting one is not", async () => {
  let faults = 1;
  const { steps, finish } = await stage((name) => {
    if (name === "rootfs 4" && faults-- > 0) throw transient(BROKEN);
    failAt("rootfs 5")(name);
  });
  expect((await finish()).hosts.slice(3)).toEqual(["succeeded", "failed, rolled back"]);
  expect(steps.filter((name) => /^rootfs [45]/.test(name)).sort()).toEqual(["rootfs 4", "rootfs 4", "rootfs 5"]);
});

test("resuming a failed operation starts its rolled-back host afresh, and joins no other again", async () => {
  let act = failAt("join-worker 4");
  const { steps, on, finish } = await stage((name) => act(name));
  await finish();
  [act, steps.length] = [() => undefined, 0];
  expect(await finish()).toEqual({ state: "succeeded", hosts: Array(5).fill("succeeded") });
  expect(on(4)[0]).toBe("preflight");
  expect(steps.filter((name) => /^(init|join)/.test(name))).toEqual(["join-worker 4"]);
});

test("cancel lets the running step finish and starts no more; resume does the rest", async () => {
  const pause = pauseAt("init 1");
  const { steps, finish, operations } = await stage(pause.act);
  const ending = finish();
  await until(() => expect(steps).toContain("init 1"));
  await operations.cancel("op", "someone");
  pause.release();
  expect((await ending).state).toBe("cancelled");
  expect(steps).not.toContain("save-state");
  expect((await finish()).state).toBe("succeeded");
  expect(new Set(steps.filter((name) => name.startsWith("init")))).toEqual(new Set(["init 1"]));
  expect(steps.filter((name) => /^(init|rootfs)/.test(name))).toHaveLength(6);
});

test("another orchestrator finishes an interrupted operation, and the audit trail has no gap", async () => {
  const pause = pauseAt("init 1");
  const { steps, operations, context, connect } = await stage(pause.act);
  await operations.resume("op", "me");
  await until(() => expect(steps).toContain("init 1"));
  const stale = await Journal.load(context, "op");
  await context.bus.connection.close();

  const successor = await connect("orchestrator");
  const next = new Operations(successor);
  await successor.records.leases.clear();
  expect(await next.get("op")).toMatchObject({ interrupted: true });
  await next.takeOverInterrupted();
  pause.release();
  await next.drain();
  expect((await next.get("op")).state).toBe("OPERATION_STATE_SUCCEEDED");
  expect(steps.filter((name) => name === "rootfs 1")).toHaveLength(1);

  const sequences = [];
  for await (const message of readStream(successor.bus, AUDIT_STREAM, "slipway.audit.>")) {
    sequences.push(message.json().data.sequence);
  }
  const { progress } = await Journal.load(successor, "op");
  expect(sequences).toEqual(Array.from({ length: progress.sequence }, (_, index) => index + 1));
  Object.assign(stale, { bus: successor.bus });
  await expect(stale.append({ type: "EVENT_TYPE_ENDED" })).rejects.toThrow(/wrong last sequence/);
});

test("a busy cluster refuses a second writer", async () => {
  const pause = pauseAt("init 1");
  const { finish, steps, operations } = await stage(pause.act);
  const ending = finish();
  await until(() => expect(steps).toContain("init 1"));
  await expect(operations.exclusively("c", "me", async () => undefined)).rejects.toThrow(/busy with the operation op/);
  pause.release();
  await ending;
});
