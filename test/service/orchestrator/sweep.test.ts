import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { withOwnBus } from "../../../cli/server/own-bus.js";
import { stateOf } from "../../../cli/server/save-and-restore.js";
import { bucketKeys } from "../../../lib/bus/bus.js";
import { Vault } from "../../../lib/bus/vault.js";
import { loadSettings } from "../../../lib/config/settings.js";
import { hostAccessCodec, adminKubeconfigCodec as textCodec } from "../../../lib/contracts/codecs.js";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import { packagePath } from "../../../lib/package-path.js";
import { observeHost } from "../../../lib/service/calls.js";
import { answerCalls } from "../../../lib/service/link-calls.js";
import { ChangeRequest } from "../../../services/orchestrator/engine/change-request.js";
import { ClusterLease } from "../../../services/orchestrator/engine/cluster-lease.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { realNats } from "../../support/real-nats.js";
import { plainTextOnDisk } from "../../support/secrets-on-disk.js";
import { ModelCluster, masters } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { run, SLIPWAY, startProcess, temporaryFolder } from "../cli/slipway-process.js";
import { audited, failAt, journalPlan, stage, until } from "./staged-operation.js";

const sweeperOn = async (context) =>
  new (await import("../../../services/orchestrator/engine/sweeper.js")).Sweeper(context, true);
/** From NATS, past any cache. */
const isStored = ({ bus, keyring }, reference) =>
  new Vault(bus.buckets.secrets, keyring).get(textCodec, reference).then(
    () => true,
    () => false,
  );

async function plainTextSaved({ bus, settings, keyring }) {
  const opened = [];
  for await (const { subject, data } of stateOf(bus, settings))
    if (subject?.includes("secrets.default.")) opened.push(keyring.open("default", Buffer.from(data, "base64")));
  return Buffer.concat(opened).toString("latin1");
}

/** An operation on one master, whose login has this password. */
async function stageWithLogin(password, act = () => undefined, settings = {}) {
  const staged = await stage((...args) => act(...args), { id: "unused", cluster: "other", settings });
  const add = async (id, secret = password) => {
    const [{ context }, ssh] = [staged, { password: secret }];
    const draft = new ModelCluster().plan(masters(1));
    for (const host of Object.values(draft.plan.hosts))
      host.accessRef = await context.vault.put("default", hostAccessCodec, { ssh });
    await journalPlan(
      context,
      { ...draft, hostsToRecord: draft.hostsToRecord.map((host) => ({ ...host, ssh })) },
      { id, keepFailedHosts: true },
    );
  };
  const finish = async (id) => {
    await staged.operations.resume(id, "me");
    await staged.operations.driver.drain();
    return (await staged.operations.catalogue.get(id)).state;
  };
  await add("op");
  return { ...staged, add, finish };
}

async function apiOf(context) {
  const address = `unix:${join(context.settings.home, "api.sock")}`;
  const orchestrator = await startOrchestrator(context, { addresses: [address], mode: "embedded" });
  const api = connectApi(address, {});
  onTestFinished(() => api.close() ?? orchestrator.close());
  return api;
}

test("forget erases a real install's logins and keys from NATS's files, and its history stays", async () => {
  const home = temporaryFolder();
  const restore = [...SLIPWAY, "state", "restore", "--from", packagePath("test/fixtures/formats/v1/slipway.state")];
  await startProcess(home, restore, { SLIPWAY_STATE_PASSPHRASE: "format version one" }).ended;
  const [{ id }] = JSON.parse((await run(home, "op", "list", "--json")).stdout);
  expect(plainTextOnDisk(home)).toContain("PRIVATE KEY");

  expect(await run(home, "forget", "--cluster", "lab", "--yes")).toMatchObject({ code: 0 });
  expect(plainTextOnDisk(home)).not.toContain("PRIVATE KEY");
  const left = await withOwnBus(
    loadSettings({ home }),
    () => undefined,
    (bus) => bucketKeys(bus, "secrets", ">"),
  );
  expect(left, "only the operation's plan").toHaveLength(1);
  expect(await run(home, "op", "show", id)).toMatchObject({ code: 0, stdout: expect.stringContaining("succeeded") });
});

test("set-login erases the old password at once, and a failed operation resumes with the new one", async () => {
  let act = failAt("rootfs 1");
  const { context, connect, finish, commands } = await stageWithLogin("old-password", (name) => act(name));
  answerCalls(await connect("host-agent"), observeHost, async () => ({ facts: {} }));
  expect(await finish("op")).toBe("OPERATION_STATE_FAILED");
  expect(await plainTextSaved(context)).toContain("old-password");

  await (await apiOf(context)).clusters.setLogin({ cluster: "c", ssh: { password: "new-password" } });
  expect((await plainTextSaved(context)) + plainTextOnDisk(context.settings.home)).not.toContain("old-password");
  act = () => undefined;
  expect(await finish("op")).toBe("OPERATION_STATE_SUCCEEDED");
  const access = await new Vault(context.bus.buckets.secrets, context.keyring).get(
    hostAccessCodec,
    commands.get("rootfs 1").host.accessRef,
  );
  expect(access.ssh.password).toBe("new-password");
});

test("an operation keeps its secrets while it can be resumed, and is refused once its cluster is forgotten", async () => {
  const { context, finish } = await stageWithLogin("the-password", failAt("rootfs 1"));
  const sweeper = await sweeperOn(context);
  for (const _state of ["interrupted", "failed"]) {
    expect(await sweeper.sweep()).toBe(true);
    expect(plainTextOnDisk(context.settings.home)).toContain("the-password");
    expect(await finish("op")).toBe("OPERATION_STATE_FAILED");
  }
  await (await apiOf(context)).clusters.forgetCluster({ cluster: "c" });
  expect(plainTextOnDisk(context.settings.home)).not.toContain("the-password");
  await expect(finish("op")).rejects.toThrow("was forgotten");
});

test("references are found in records and values of any kind, and state save leaves the rest out", async () => {
  const context = await (await realNats())("orchestrator");
  const put = (text) => context.vault.put("default", textCodec, { text });
  const inner = await put("inner");
  // Across the border between two chunks.
  const outer = await put(`${"x".repeat(512 * 1024 - 30)}${inner}7`);
  const unused = await put("unused");
  await context.bus.buckets.records.put("new-kind.a", Buffer.from(JSON.stringify({ outer })));
  expect(await plainTextSaved(context)).toContain("inner");
  expect(await plainTextSaved(context)).not.toContain("unused");
  await (await sweeperOn(context)).sweep();
  expect(await Promise.all([inner, outer, unused].map((each) => isStored(context, each)))).toEqual([true, true, false]);
});

test("a value that was erased is stored again under the same reference, so an approved plan keeps its digest", async () => {
  const context = await (await realNats())("orchestrator");
  const reference = await context.vault.put("default", textCodec, { text: "a" });
  await context.bus.manager.streams.purge("KV_slipway-secrets");
  expect(await context.vault.put("default", textCodec, { text: "a" })).toBe(reference);
  expect(await isStored(context, reference)).toBe(true);
});

test("a sweep waits for another orchestrator's calls and leases, and spares what is recorded or stored again meanwhile", async () => {
  const connect = await realNats();
  const [own, other] = [await connect("orchestrator"), await connect("orchestrator")];
  const put = (text) => other.vault.put("default", textCodec, { text });
  const [stored, ended] = [withResolvers(), withResolvers()];
  const call = (await sweeperOn(other))
    .tracking({
      async *exec() {
        stored.resolve(await Promise.all(["recorded", "again", "unused"].map(put)));
        yield await ended.promise;
      },
    })
    .exec()
    .then((stream) => stream.next().then(() => stream.next()));
  const references = await stored.promise;
  const stillStored = () => Promise.all(references.map((each) => isStored(own, each)));
  const sweeper = await sweeperOn(own);
  expect([await sweeper.sweep(), await stillStored()]).toEqual([false, [true, true, true]]);

  const lease = await ClusterLease.take(other.records.leases, "c", "op");
  ended.resolve();
  await call;
  const looks = vi.spyOn(own.bus.buckets.leases, "get");
  const sweeping = sweeper.sweep(true);
  await until(() => expect(looks).toHaveBeenCalled());
  await other.records.clusters.put("c", { name: "c", specRef: references[0] });
  await put("again");
  expect(await stillStored()).toEqual([true, true, true]);
  await lease.release();
  expect([await sweeping, await stillStored()]).toEqual([true, [true, true, false]]);
});

function withResolvers() {
  let resolve: (value?: unknown) => void;
  const promise = new Promise((settle) => (resolve = settle));
  return { promise, resolve };
}

test("two orchestrators that sweep all the time lose nothing that operations record", async () => {
  const connect = await realNats();
  const contexts = [await connect("orchestrator"), await connect("orchestrator")];
  let isDone = false;
  const sweeping = contexts.map(async (context) => {
    const sweeper = await sweeperOn(context);
    while (!isDone) await sweeper.sweep(true);
  });
  const context = await connect("orchestrator");
  for (let round = 0; round < 60; round++) {
    const lease = await ClusterLease.take(context.records.leases, "c", `op${round}`);
    // Each value comes back two rounds after it fell out of use, while sweeps are about to erase it.
    const specRef = await context.vault.put("default", textCodec, { text: `value ${round % 3}` });
    await context.records.clusters.put("c", { name: "c", specRef });
    await lease.release();
    for (let look = 0; look < round % 10; look++) expect(await isStored(context, specRef), `round ${round}`).toBe(true);
  }
  isDone = true;
  await Promise.all(sweeping);
});

test("a server sweeps by itself, and spares an upload's reference until it expires", async () => {
  const context = await (await realNats())("orchestrator");
  const { keepReference } = await import("../../../lib/bus/secrets-in-use.js");
  const [kept, expired] = await Promise.all(
    ["a", "b"].map((text) => context.vault.put("default", textCodec, { text })),
  );
  await Promise.all([keepReference(context, kept, 3_600), keepReference(context, expired, -1)]);
  const orchestrator = await startOrchestrator(context, { addresses: [], mode: "server" });
  onTestFinished(() => orchestrator.close());
  await until(async () => expect(await isStored(context, expired)).toBe(false));
  expect(await isStored(context, kept)).toBe(true);
});

test("old operations are pruned by count and by age, and their audit events stay", async () => {
  const { context, operations, add, finish } = await stageWithLogin("first-password");
  const caller = { name: "me", requestSpace: "", accessScope: context.accessScope };
  const request = new ChangeRequest({ apply: { requestId: "once" } }, caller);
  const ids = ["op", request.operationId, "third", "fourth"];
  for (const id of ids) {
    if (id !== "op") await add(id, "later-password");
    await finish(id);
  }
  const events = await audited(context);
  const keptWith = async (settings) => {
    await (await sweeperOn({ ...context, settings: { ...context.settings, ...settings } })).sweep();
    return (await operations.catalogue.list("c")).map(({ id }) => id).reverse();
  };
  expect(await keptWith({})).toEqual(ids);
  expect(plainTextOnDisk(context.settings.home)).not.toContain("first-password");
  expect(await keptWith({ operationsKept: 3 })).toEqual(ids.slice(1));

  for (const id of [ids[1], "fourth"]) {
    const { operation } = await context.records.operations.get(id);
    const endedAt = new Date(Date.now() - 91 * 86_400_000).toISOString();
    await context.records.operations.put(id, { operation: { ...operation, endedAt } });
  }
  expect(await keptWith({ operationRetentionDays: 0 })).toEqual(ids.slice(1));
  expect(await keptWith({}), "the cluster's last one stays, however old").toEqual(["third", "fourth"]);
  const { state } = await context.bus.manager.streams.info("SLIPWAY_JOURNAL", { subjects_filter: ">" });
  expect(Object.keys(state.subjects).sort()).toEqual(
    ["fourth", "third", "unused"].map((id) => `slipway.journal.${id}`),
  );
  expect(await audited(context)).toEqual(events);

  const api = await apiOf(context);
  const read = [];
  for await (const { event } of api.operations.readAudit({ operation: "op" })) read.push(JSON.parse(event));
  expect(read).toEqual(events.filter(({ subject }) => subject === "op"));
  await expect(operations.start(request), "a repeated request does not run again").rejects.toThrow("pruned");
});
