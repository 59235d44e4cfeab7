import { once } from "node:events";
import { expect, test } from "vitest";
import { transient } from "../../../lib/errors.js";
import { cancelled } from "../../../lib/steps/step-permit.js";
import { at, ModelCluster, masters, workers } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { audited, BROKEN, failAt, HOSTS, pauseAt, stage, until } from "./staged-operation.js";

/** Each of the named steps has run exactly once, and in this order. */
const expectInOrder = (steps, ...names) => expect(steps.filter((name) => names.includes(name))).toEqual(names);

test("hosts move on their own, and masters join one at a time after the first", async () => {
  const pause = pauseAt("join-master 2");
  const { steps, finish } = await stage((name) =>
    name === "rootfs 3" ? until(() => expect(steps).toContain("join-master 2")) : pause.act(name),
  );
  const ending = finish();
  await until(() => expect(steps).toEqual(expect.arrayContaining(["node-ready 4", "node-ready 5", "api-proxy 3"])));
  expect(steps).not.toContain("join-master 3");
  expectInOrder(steps, "init 1", "join-worker 4");
  pause.release();
  expect(await ending).toEqual({ state: "succeeded", hosts: Array(5).fill("succeeded") });
  expect(steps.slice(-6).map((name) => name.split(" ")[0])).toEqual(["save-state", ...Array(5).fill("prove-network")]);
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
    "save-logs leave-etcd reset delete-node remove-api-proxy remove-registry-client remove-registry " +
      "remove-container-runtime remove-host-aliases remove-rootfs release-host",
  );
  expect(commands.get("save-state").registryHosts.map(({ address }) => address)).toEqual([at(1), at(3)]);
  expect((await context.records.clusters.get("c")).removedHosts).toEqual([at(2)]);
});

test("a new cluster's masters register at once, and one that fails there is put back without a word to etcd", async () => {
  const { steps, on, finish } = await stage(async (name) => {
    if (name === "register-master 2") await until(() => expect(steps).toContain("register-master 3"));
    return failAt("register-master 2")(name);
  });
  expect((await finish()).hosts.slice(0, 3)).toEqual(["succeeded", "failed, rolled back", "succeeded"]);
  expect(on(2).join(" ")).toContain("register-master save-logs reset delete-node remove-api-proxy");
  expectInOrder(steps, "init 1", "register-master 3");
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
  expect(steps.filter((name) => /^(join|save-state)/.test(name))).toEqual([]);
  expect(await context.records.clusters.get("c")).toBeUndefined();
});

test("no host is removed once its replacement has failed", async () => {
  const model = new ModelCluster();
  model.apply(HOSTS);
  const { on, finish } = await stage(failAt("join-worker 6"), { model, hosts: [...HOSTS.slice(0, 4), ...workers(6)] });
  expect((await finish()).hosts).toEqual(["failed, rolled back", "cancelled"]);
  expect(on(5)).toEqual([]);
});

test("a transient error is retried, and a permanent one is not", async () => {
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

test("a rollback that fails is reported, and a resume finishes it before the host is tried again", async () => {
  let act = failAt("join-worker 4", "reset 4");
  const { steps, on, finish, operations } = await stage((name) => act(name));
  expect((await finish()).hosts[3]).toBe("failed");
  expect(on(4).slice(-3)).toEqual(["save-logs", "reset", "delete-node"]);
  expect((await operations.catalogue.get("op")).problems.map(({ phase }) => phase)).toEqual(["join-worker", "reset"]);

  [act, steps.length] = [failAt("remove-rootfs 4"), 0];
  expect((await finish()).state).toBe("failed");
  expect([on(4)[0], on(4).at(-1)]).toEqual(["reset", "remove-rootfs"]);

  [act, steps.length] = [() => undefined, 0];
  expect(await finish()).toEqual({ state: "succeeded", hosts: Array(5).fill("succeeded") });
  expect(on(4).slice(0, 5)).toEqual(["remove-rootfs", "release-host", "preflight", "host-aliases", "rootfs"]);
});

test("logs that cannot be saved do not hold a rollback up", async () => {
  const { on, finish } = await stage((name) => {
    if (name === "save-logs 4") throw transient(BROKEN);
    failAt("join-worker 4")(name);
  });
  expect((await finish()).hosts[3]).toBe("failed, rolled back");
  expect(on(4).filter((phase) => phase === "save-logs")).toHaveLength(1);
});

test("a transient error that persists fails the step once the time for retries is used up", async () => {
  const passing = (name) => (name === "rootfs 4" ? Promise.reject(transient(BROKEN)) : undefined);
  const { on, finish } = await stage(passing, { settings: { retrySeconds: 3 } });
  expect((await finish()).hosts[3]).toBe("failed, rolled back");
  expect(on(4).filter((phase) => phase === "rootfs").length).toBeGreaterThan(1);
});

test("a step's deadline comes from the request, then the settings, then its phase", async () => {
  const options = { deadlines: { rootfs: 4000 }, settings: { deadlines: "rootfs=1h,init=2h" } };
  const { commands, finish } = await stage(() => undefined, options);
  await finish();
  const deadlines = ["rootfs 1", "init 1", "join-worker 4"].map((name) => commands.get(name).deadlineSeconds / 100);
  expect(deadlines.map(Math.round)).toEqual([40, 72, 9]);
});

test("cancel lets kubeadm finish, stops a transfer and starts nothing; resume does the rest", async () => {
  const pause = pauseAt("init 1");
  let isStuck = true;
  const { steps, finish, operations, context } = await stage(async (name, { signal }) => {
    if (name !== "rootfs 5" || !isStuck) return pause.act(name);
    await once(signal, "abort");
    throw transient(BROKEN);
  });
  const ending = finish();
  await until(() => expect(steps).toEqual(expect.arrayContaining(["init 1", "rootfs 5"])));
  await operations.cancel("op", "someone");
  const cancelledSteps = async () =>
    (await audited(context, "slipway.audit.c.op.step-cancelled")).map(({ data }) => data);
  await until(async () => expect(await cancelledSteps()).toMatchObject([{ phase: "rootfs", host: at(5) }]));
  pause.release();
  expect((await ending).state).toBe("cancelled");
  expect(steps.filter((name) => /^(join|save|remove)/.test(name))).toEqual([]);

  [isStuck, steps.length] = [false, 0];
  expect((await finish()).state).toBe("succeeded");
  expect(steps.filter((name) => /^(init|rootfs)/.test(name))).toEqual(["rootfs 5"]);
});

test("cancel does not leave a master that is out of etcd in the cluster", async () => {
  const model = new ModelCluster();
  model.apply(HOSTS);
  const pause = pauseAt("leave-etcd 3");
  const { steps, on, finish, operations, context, commands } = await stage(pause.act, {
    model,
    hosts: [...masters(1, 2), ...workers(4, 5)],
  });
  const ending = finish();
  await until(() => expect(steps).toContain("leave-etcd 3"));
  // A successor knows of the cancel from its start, and must still see the step that was under way through.
  await context.records.cancellations.put("op", { caller: "someone" });
  const { epoch } = commands.get("leave-etcd 3");
  await context.records.leases.clear();
  await ending;
  await operations.takeOverInterrupted();
  await until(() => expect(commands.get("leave-etcd 3").epoch).toBeGreaterThan(epoch));
  pause.release();
  await operations.driver.drain();
  expect((await operations.catalogue.get("op")).state).toBe("OPERATION_STATE_CANCELLED");
  expect(on(3).slice(-3)).toEqual(["leave-etcd", "reset", "delete-node"]);
});

test("a resume that overtakes a cancel is a new attempt, which hosts do not take for the cancelled one", async () => {
  const { finish, context, commands } = await stage(() => undefined);
  await context.records.cancellations.put("op", { caller: "someone" });
  expect((await finish()).state).toBe("succeeded");
  expect(commands.get("rootfs 1").round).toBe(1);
});

test("no host is removed once a step of its replacement has come back as cancelled", async () => {
  const model = new ModelCluster();
  model.apply(HOSTS);
  const act = (name) => (name === "rootfs 6" ? Promise.reject(cancelled()) : undefined);
  const { on, finish } = await stage(act, { model, hosts: [...HOSTS.slice(0, 4), ...workers(6)] });
  expect([(await finish()).state, on(5)]).toEqual(["cancelled", []]);
});

test("a master stays while a host could not be told of the others, and a resume replays no outdated list", async () => {
  const model = new ModelCluster();
  model.apply([...masters(1), ...workers(4)]);
  let act = failAt("api-proxy 4");
  const { steps, on, finish, commands } = await stage((name) => act(name), {
    model,
    hosts: [...masters(2), ...workers(4)],
  });
  await finish();
  expect(on(1)).toEqual(["safety-check"]);
  act = failAt("remove-rootfs 1");
  await finish();
  [act, steps.length] = [() => undefined, 0];
  expect((await finish()).state).toBe("succeeded");
  expect(on(2).filter((phase) => phase === "api-proxy")).toHaveLength(1);
  expect(commands.get("api-proxy 2").masters).toEqual([at(2)]);
});

test("a failed proof rolls nothing back and removes no host, and a resume proves again", async () => {
  const model = new ModelCluster();
  model.apply(HOSTS);
  let act = failAt("prove-network 6");
  const { on, finish } = await stage((name) => act(name), { model, hosts: [...HOSTS.slice(0, 4), ...workers(6)] });
  expect([(await finish()).hosts, on(6).at(-1), on(5)]).toEqual([["failed", "cancelled"], "prove-network", []]);
  act = () => undefined;
  expect([(await finish()).state, on(5).at(-1)]).toEqual(["succeeded", "release-host"]);
  expect(on(6).filter((phase) => /^(join|prove)/.test(phase))).toEqual([
    "join-worker",
    "prove-network",
    "prove-network",
  ]);
});
