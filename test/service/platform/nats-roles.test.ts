import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "nats";
import { afterAll, beforeAll, expect, test } from "vitest";
import { connectAgentBus } from "../../../cli/server/agent-bus.js";
import { connectNats } from "../../../lib/bus/connect-nats.js";
import {
  adminKubeconfigCodec,
  linkOpenCodec,
  linkReplyCodec,
  storeReplyCodec,
  storeRequestCodec,
} from "../../../lib/contracts/codecs.js";
import { createLogger } from "../../../lib/logger.js";
import { packagePath } from "../../../lib/package-path.js";
import { uploadArchive } from "../../../lib/service/image-client.js";
import { openServiceContext } from "../../../lib/service/service-context.js";
import { Deployment } from "../../support/deployment.js";
import { eventually, startProcess } from "../cli/slipway-process.js";

let [deployment, control, agent, secrets] = [];
beforeAll(async () => {
  deployment = new Deployment(mkdtempSync(join(tmpdir(), "slipway-roles-")));
  await deployment.up(["a", "b"]);
  control = await openServiceContext("test", deployment.control, createLogger("silent"));
  agent = await openServiceContext("test", deployment.settingsOf("agent-a"), createLogger("silent"), connectAgentBus);
  deployment.stops.push(
    ...[control, agent].map(
      ({ bus }) =>
        () =>
          bus.connection.close(),
    ),
  );
  const put = (pool) => control.vault.put(pool, adminKubeconfigCodec, { text: `of ${pool}` });
  secrets = { a: await put("a"), b: await put("b") };
});
afterAll(() => deployment.down().finally(() => rmSync(deployment.folder, { recursive: true })));

const SECRETS = "KV_slipway-secrets";
const NEVER = [
  ...[
    "slipway.cmd.host-agent.a.rootfs",
    "slipway.cmd.kube.b.init",
    "slipway.result.b.1",
    "slipway.journal.1",
    "slipway.audit.c.1.ended",
  ],
  ...[
    "slipway.link.b.store",
    "slipway.link.b.open.host-agent.run",
    "$KV.slipway-records.cluster.c",
    "$KV.slipway-leases.lease.c",
  ],
  ...[
    `STREAM.MSG.GET.${SECRETS}`,
    `DIRECT.GET.${SECRETS}`,
    `CONSUMER.CREATE.${SECRETS}`,
    "STREAM.MSG.GET.SLIPWAY_COMMANDS",
    "STREAM.LIST",
    "STREAM.PURGE.SLIPWAY_AUDIT",
    "CONSUMER.MSG.NEXT.SLIPWAY_COMMANDS.host-agent_b",
    "CONSUMER.CREATE.SLIPWAY_COMMANDS.host-agent_a.slipway.cmd.host-agent.b.*",
  ].map((call) => `$JS.API.${call}`),
];
const UNHEARD = [
  ">",
  "slipway.>",
  "slipway.cmd.>",
  "slipway.link.b.>",
  "slipway.result.>",
  "$KV.slipway-secrets.>",
  "_INBOX_control.>",
  "_INBOX_agent-b.>",
];

test.each([
  ["auditor", ["slipway.link.a.store"], ["slipway.link.a.>"]],
  ["agent-a", ["slipway.jetstream.CONSUMER.MSG.NEXT.SLIPWAY_COMMANDS.host-agent_b"], ["slipway.audit.>"]],
])("nats-server keeps the %s from commands, secrets and other pools", async (role, published, heard) => {
  const connection = await connectNats(deployment.settingsOf(role), role);
  const refusals = [];
  void (async () => {
    for await (const { permissionContext: what } of connection.status())
      if (what) refusals.push(`${what.operation} ${what.subject}`);
  })();
  for (const subject of [...NEVER, ...published]) connection.publish(subject, "{}");
  for (const subject of [...UNHEARD, ...heard]) connection.subscribe(subject, { callback: () => undefined });
  const expected = [
    ...[...NEVER, ...published].map((each) => `publish ${each}`),
    ...[...UNHEARD, ...heard].map((each) => `subscription ${each}`),
  ];
  await eventually(() => expect(refusals).toEqual(expected));
  await connection.close();
});

test("NATS takes nobody without a password, and Slipway no NATS without one", async () => {
  const tls = { ca: deployment.read("auditor", "ca.crt"), host: "127.0.0.1" };
  await expect(connect({ servers: deployment.natsUrl, tls })).rejects.toThrow("Authorization Violation");
  await expect(connectNats({ ...deployment.control, natsUser: "", natsStoreUser: "" }, "test")).rejects.toMatchObject({
    problems: [{ code: "NATS_CREDENTIALS_NEEDED" }],
  });
  await expect(connectNats({ ...deployment.control, tlsCa: "" }, "test")).rejects.toThrow(/certificate/);
});

test("an orchestrator gives an agent its own pool's entries, and no others", async () => {
  expect(await agent.vault.get(adminKubeconfigCodec, secrets.a)).toMatchObject({ text: "of a" });
  await expect(agent.vault.get(adminKubeconfigCodec, secrets.b)).rejects.toMatchObject({
    problems: [{ code: "SECRET_MISSING" }],
  });
  for (const pool of ["a", "b"]) {
    await control.records.operations.put(`in-${pool}`, { operation: { pool } });
    await control.records.leases.put(pool, { operation: `in-${pool}`, epoch: 1 });
    await control.records.hostKeys(pool).put("192.0.2.1", { fingerprint: pool });
  }
  await control.records.clusters.put("c", { name: "c", pool: "a" });
  const { leases, hostKeys, clusters } = agent.records;
  const found = await Promise.all([
    leases.get("a"),
    hostKeys("a").getOrCreate("192.0.2.1", { fingerprint: "later" }),
    leases.get("b"),
    hostKeys("b").get("192.0.2.1"),
    clusters.get("c"),
  ]);
  expect(found).toMatchObject([{ epoch: 1 }, { fingerprint: "a" }, undefined, undefined, undefined]);
  expect(await hostKeys("a").create("192.0.2.1", { fingerprint: "later" })).toBeUndefined();

  for (const [bucket, key] of [
    ["records", "host-key.b.x"],
    ["records", "cluster.c"],
    ["secrets", `${secrets.a}.0`],
    ["leases", "lease.a"],
  ]) {
    const { data } = await agent.bus.connection.request(
      "slipway.link.a.store",
      storeRequestCodec.encode({ version: 1, bucket, key, action: "put" }),
    );
    expect(storeReplyCodec.decode(data).failure.problems).toMatchObject([{ code: "NOT_PERMITTED" }]);
  }
});

test("an agent takes its own commands, and its key changes no image", async () => {
  await control.bus.jetStream.publish("slipway.cmd.host-agent.a.rootfs", "no command");
  await eventually(async () =>
    expect((await control.bus.manager.streams.info("SLIPWAY_SET_ASIDE")).state.messages).toBe(1),
  );
  await eventually(async () =>
    expect((await control.bus.manager.streams.info("SLIPWAY_COMMANDS")).state.messages).toBe(0),
  );
  await expect(uploadArchive(agent, "a", "k:1", [Buffer.of(0)])).rejects.toMatchObject({
    problems: [{ code: "IMAGE_ACCESS_DENIED" }],
  });
});

test("an agent gets nothing done by having an answer sent elsewhere, or by a link's id", async () => {
  const { connection, jetStream } = agent.bus;
  const sizes = () =>
    Promise.all(
      [SECRETS, "SLIPWAY_JOURNAL"].map(async (name) => (await control.bus.manager.streams.info(name)).state.messages),
    );
  const [before, heard] = [await sizes(), []];
  control.bus.connection.subscribe("slipway.link.b.>", { callback: (_, { subject }) => void heard.push(subject) });
  await control.bus.connection.flush();
  const opening = (stream) => agent.keyring.seal("a", linkOpenCodec.encode({ version: 1, stream }));
  for (const reply of [`$JS.API.STREAM.PURGE.${SECRETS}`, `$JS.API.STREAM.DELETE.${SECRETS}`, "slipway.journal.1"]) {
    for (const subject of ["slipway.result.a.1", "$JS.ACK.SLIPWAY_COMMANDS.host-agent_a.1.1.1.1.0"])
      connection.publish(subject, "", { reply });
  }
  connection.publish("slipway.link.a.open.kube.observe", opening("id"), { reply: "slipway.link.b.answer" });
  const { data } = await connection.request("slipway.link.a.open.kube.observe", opening("a b\r\n"));
  expect(linkReplyCodec.decode(data).failure.problems).toMatchObject([
    { message: "a link request has a malformed id" },
  ]);
  await jetStream.publish("slipway.result.a.1", "");
  await control.bus.connection.flush();
  expect([await sizes(), heard]).toEqual([before, []]);
  await expect(control.vault.within("a").get(adminKubeconfigCodec, secrets.b)).rejects.toThrow("is gone");
});

test("the manual's auditor hears a refusal", async () => {
  writeFileSync(deployment.at("auditor", "slipway.settings.json"), JSON.stringify(deployment.settingsOf("auditor")));
  const auditor = startProcess(deployment.folder, [
    process.execPath,
    packagePath("docs/examples/follow-audit.mjs"),
    deployment.at("auditor"),
  ]);
  await auditor.prints("subscribed");
  await expect(deployment.connect({}).clusters.listClusters({})).rejects.toThrow("no token");
  await auditor.prints('"method":"slipway.v1.ClusterService/ListClusters"');
});
