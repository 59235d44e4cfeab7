import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { writeCredentials } from "../../cli/credentials/write-credentials.js";
import { connectAgentBus } from "../../cli/server/agent-bus.js";
import { debianTree } from "../../deploy/lab/image/sources.js";
import { AUDIT_STREAM, COMMAND_STREAM } from "../../lib/bus/bus.js";
import { publishWithRetries } from "../../lib/bus/publish.js";
import { loadSettings } from "../../lib/config/settings.js";
import { createLogger } from "../../lib/logger.js";
import { openServiceContext } from "../../lib/service/service-context.js";
import { serveAgentStore } from "../../services/orchestrator/agent-store.js";
import { ClusterLease } from "../../services/orchestrator/engine/cluster-lease.js";
import { Operations } from "../../services/orchestrator/engine/operations.js";
import { temporaryFolder } from "../service/cli/slipway-process.js";
import { expectWholeAudit, HOSTS, journalPlan, startWorker } from "../service/orchestrator/staged-operation.js";
import { awaitCluster, freePorts, NATS_ENVIRONMENT } from "../support/nats-cluster.js";
import { ModelCluster } from "../unit/services/orchestrator/plan/model-cluster.js";

const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 200 });

/** Three servers with the configuration of `slipway credentials`, on free ports. It gives a way to connect as a role. */
async function clusterOf(suite, more) {
  const program = join(await debianTree(suite, ["nats-server"], () => undefined), "usr/sbin/nats-server");
  process.stderr.write(execFileSync(program, ["--version"]));
  const at = join.bind(undefined, temporaryFolder());
  const nats = Array(3).fill("127.0.0.1");
  await writeCredentials(at(), { control: ["127.0.0.1"], nats, pools: ["default"], lifetimeSeconds: 3_600 });
  const written = JSON.parse(readFileSync(at("nats/nats.conf"), "utf8"));
  const ports = await freePorts(9);
  const [clients, peers, monitors] = [0, 3, 6].map((first) => ports.slice(first, first + 3));
  const start = (copy) => {
    const routes = written.cluster.routes.map((route, index) => route.replace(/\d+$/, peers[index]));
    const own = {
      port: clients[copy],
      http_port: monitors[copy],
      cluster: { ...written.cluster, port: peers[copy], routes },
    };
    writeFileSync(at("nats", `${copy}.conf`), JSON.stringify({ ...written, ...own, ...more }, undefined, 2));
    const flags = ["--config", `${copy}.conf`, "--name", `copy-${copy}`, "--store_dir", at(`store-${copy}`)];
    const server = spawn(program, flags, { cwd: at("nats"), env: NATS_ENVIRONMENT, stdio: "ignore" });
    const ended = once(server, "close");
    onTestFinished(async () => void (server.kill("SIGKILL") && (await ended)));
  };
  for (const copy of [0, 1, 2]) start(copy);
  await awaitCluster(async (copy) => (await fetch(`http://127.0.0.1:${monitors[copy]}/jsz`)).json());
  return async (role, copy = 0) => {
    const settings = loadSettings({ natsUrl: `tls://127.0.0.1:${clients[copy]}` }, at(role, "slipway.settings.json"));
    const connect = role === "control" ? undefined : connectAgentBus;
    const context = await until(() => openServiceContext(role, settings, createLogger("silent"), connect));
    onTestFinished(() => context.bus.connection.close());
    return context;
  };
}

describe.each([
  ["2.10, from Debian 13", "trixie", {}],
  ["from Debian's testing", "forky", {}],
  ["from Debian's testing, with the new acknowledgement subjects", "forky", { feature_flags: { js_ack_fc_v2: true } }],
])("three of nats-server %s", (_, suite, more) => {
  test("a race has one winner and no fault, and a repeated message is stored once", async () => {
    const connect = await clusterOf(suite, more);
    const rivals = [];
    for (const copy of [0, 1, 2, 0, 1, 2]) rivals.push(await connect("control", copy));
    for (let round = 0; round < 20; round++) {
      // The same name each time, so that all but the first race are for a lease that was released.
      const leases = await Promise.all(rivals.map(({ records }) => ClusterLease.take(records.leases, "c", "op")));
      expect(leases.filter(Boolean)).toHaveLength(1);
      await leases.find(Boolean).confirm();
      await leases.find(Boolean).release();
    }

    const append = ({ records }, index) =>
      records.installation.update("this", async (record) => ({
        id: "one",
        earlier: [...(record?.earlier ?? []), `${index}`],
      }));
    await Promise.all(rivals.map(append));
    expect((await rivals[0].records.installation.get("this")).earlier.sort()).toEqual(["0", "1", "2", "3", "4", "5"]);

    for (let round = 0; round < 20; round++)
      await Promise.all(
        rivals.map(({ bus }) => publishWithRetries(bus, "slipway.audit.c._.note", "", { msgID: `${round}` })),
      );
    expect((await rivals[0].bus.manager.streams.info(AUDIT_STREAM)).state.messages).toBe(20);
  });

  test("an operation runs through an agent in its own account, whose acknowledgements arrive", async () => {
    const connect = await clusterOf(suite, more);
    const control = await connect("control");
    serveAgentStore(control);
    const step = async () => undefined;
    await startWorker(await connect("agent-default", 1), "host-agent", step);
    for (const service of ["registry", "kube"]) await startWorker(await connect("control", 2), service, step);
    await journalPlan(control, new ModelCluster().plan(HOSTS));
    const operations = new Operations(control);
    await operations.takeOverInterrupted();
    await operations.driver.drain();
    expect(await operations.catalogue.get("op")).toMatchObject({ state: "OPERATION_STATE_SUCCEEDED" });
    await expectWholeAudit(control);
    // A command leaves the work queue only when it is acknowledged.
    await until(async () => expect((await control.bus.manager.streams.info(COMMAND_STREAM)).state.messages).toBe(0));
  });
});
