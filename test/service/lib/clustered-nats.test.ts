import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { AUDIT_STREAM, connectBus } from "../../../lib/bus/bus.js";
import { publishWithRetries } from "../../../lib/bus/publish.js";
import { readStream } from "../../../lib/bus/read-stream.js";
import { openRecords } from "../../../lib/bus/records.js";
import { loadSettings } from "../../../lib/config/settings.js";
import { locateNatsServer } from "../../../lib/download/locate-nats-server.js";
import { awaitCluster, freePorts, NATS_ENVIRONMENT } from "../../support/nats-cluster.js";
import { temporaryFolder } from "../cli/slipway-process.js";

const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 100 });

async function threeServers() {
  const program = await locateNatsServer("", () => undefined);
  const ports = await freePorts(9);
  const [clients, routes] = [ports.slice(0, 3), ports.slice(3, 6)].map((some) =>
    some.map((port) => `nats://127.0.0.1:${port}`),
  );
  const [monitors, stores] = [ports.slice(6), clients.map(() => temporaryFolder())];
  const start = (copy) => {
    const alone = ["-a", "127.0.0.1", "-p", ports[copy], "-m", monitors[copy], "-js", "-sd", stores[copy], "-n", copy];
    const cluster = ["--cluster_name", "c", "--cluster", routes[copy], "--routes", routes.join()];
    const server = spawn(program, [...alone, "--auth", "secret", ...cluster].map(String), {
      env: NATS_ENVIRONMENT,
      stdio: "ignore",
    });
    const ended = once(server, "close");
    onTestFinished(async () => void (server.kill("SIGKILL") && (await ended)));
    return server;
  };
  const servers = [0, 1, 2].map(start);
  await awaitCluster(async (copy) => (await fetch(`http://127.0.0.1:${monitors[copy]}/jsz`)).json());
  return { servers, natsUrl: clients.join() };
}

test("streams are followed and records are listed after the server that led them has died", async () => {
  const { servers, natsUrl } = await threeServers();
  // Three replicas can be placed only once the leader has heard from both other servers.
  const bus = await until(() => connectBus(loadSettings({ natsUrl, natsToken: "secret", natsReplicas: "3" }), "test"));
  onTestFinished(() => bus.connection.close());
  const { installation } = openRecords(bus);
  await installation.put("this", { id: "one" });
  const publish = (text) => publishWithRetries(bus, "slipway.audit.c.op.note", text, { msgID: text });
  const readers = Array.from({ length: 8 }, () =>
    readStream(bus, AUDIT_STREAM, "slipway.audit.>", { followUntil: AbortSignal.timeout(100_000) }),
  );
  const readByAll = () => Promise.all(readers.map(async (reader) => (await reader.next()).value?.string()));
  await publish("before");
  expect(await readByAll()).toEqual(Array(8).fill("before"));

  const reading = readByAll();
  const { cluster } = await bus.manager.streams.info(AUDIT_STREAM);
  servers[Number(cluster.leader)].kill("SIGKILL");
  await until(() => publish("after"));
  expect(await reading).toEqual(Array(8).fill("after"));
  await until(() => installation.list());
  for (let count = 0; count < 10; count++) expect(await installation.list()).toMatchObject([{ id: "one" }]);
});
