import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import { createLogger } from "../../../lib/logger.js";
import { observeCluster } from "../../../lib/service/calls.js";
import { answerCalls, callService } from "../../../lib/service/link-calls.js";
import { openServiceContext } from "../../../lib/service/service-context.js";
import { Operations } from "../../../services/orchestrator/engine/operations.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { realNats } from "../../support/real-nats.js";
import { ModelCluster, masters } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { eventually, run, start, temporaryFolder } from "../cli/slipway-process.js";
import { journalPlan, SERVICES, startWorker } from "../orchestrator/staged-operation.js";

/** A service on a nats-server of its own, and the lines that it has logged. */
async function loggedService() {
  const file = join(temporaryFolder(), "log");
  const { settings } = await (await realNats())("test");
  const context = await openServiceContext("orchestrator", settings, createLogger("warn", file));
  onTestFinished(() => context.bus.connection.close());
  const lines = () =>
    readFileSync(file, "utf8")
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  return { context, lines };
}

function faultyFunction(): never {
  const cause = Object.assign(new RangeError("the root cause"), { request: "holds a password" });
  throw new TypeError("a bug", { cause });
}
const STACK = expect.stringMatching(
  /^TypeError: a bug\n +at .*faultyFunction .*Caused by: RangeError: the root cause\n +at /s,
);

test("an unexpected error in a call, or in another service, is logged with its stack and its cause", async () => {
  const { context, lines } = await loggedService();
  answerCalls(context, observeCluster, async () => faultyFunction());
  const unexpected = { problems: [{ code: "UNEXPECTED", message: "a bug" }] };
  await expect(callService(context, "default", observeCluster, { gateways: [] })).rejects.toMatchObject(unexpected);

  const address = `unix:${join(temporaryFolder(), "api")}`;
  const server = await startOrchestrator(context, { addresses: [address], mode: "embedded" });
  vi.spyOn(context.records.clusters, "names").mockImplementationOnce(faultyFunction);
  const api = connectApi(address, {});
  onTestFinished(() => server.close().finally(api.close));
  await expect(api.clusters.listClusters({})).rejects.toMatchObject(unexpected);

  expect(lines()).toMatchObject([
    { service: "kube", method: "observe", stack: STACK },
    { method: "slipway.v1.ClusterService/ListClusters", stack: STACK },
  ]);
  expect(JSON.stringify(lines())).not.toContain("password");
});

test("failures of the lease's renewal, the poll for a cancel, the watchdog and a step are logged, each once", async () => {
  const { context, lines } = await loggedService();
  await journalPlan(context, new ModelCluster().plan(masters(1)));
  let release = () => undefined;
  const released = new Promise((resolve) => (release = resolve));
  const handler = vi.fn(() => released.then(faultyFunction));
  for (const service of SERVICES) await startWorker(context, service, handler);
  const operations = new Operations(context);
  await operations.takeOverInterrupted();
  await eventually(() => expect(handler).toHaveBeenCalled());

  const faults = [
    vi.spyOn(context.records.leases, "replace"),
    vi.spyOn(context.records.cancellations, "get"),
    vi.spyOn(context.bus.manager.streams, "getMessage"),
  ].map((spy) => spy.mockImplementation(async () => faultyFunction()));
  const loggedAs = (what) => lines().filter(({ msg }) => msg.startsWith(what));
  const background = ["cannot renew the cluster's lease", "cannot look for a cancel", "cannot check on the steps"];
  await vi.waitFor(() => {
    for (const what of background) expect(loggedAs(what), what).toMatchObject([{ operation: "op", stack: STACK }]);
  }, 15_000);
  for (const fault of faults) fault.mockRestore();
  release();
  await operations.driver.drain();
  expect(loggedAs("unexpected error")[0]).toMatchObject({ operation: "op", phase: expect.any(String), stack: STACK });
});

test("a server is not ready while its access file is damaged or unreadable", async () => {
  const home = temporaryFolder();
  await run(home, "access", "add", "ci", "--role", "view");
  const server = start(home, "serve", "all", "--listen", "127.0.0.1:0", "--status-listen", "127.0.0.1:0", "--json");
  const { statusPort } = await eventually(() => JSON.parse(server.printed.stdout));
  const readiness = async () => {
    const response = await fetch(`http://127.0.0.1:${statusPort}/readyz`);
    return `${response.status} ${await response.text()}`;
  };
  const file = join(home, "access.json");
  const sound = readFileSync(file, "utf8");
  writeFileSync(file, sound.slice(0, 40));
  expect(await readiness()).toMatch(/^503 the access file/);
  writeFileSync(file, sound);
  expect(await readiness()).toBe("200 ok\n");
  rmSync(file);
  mkdirSync(file);
  expect(await readiness()).toMatch(/^503 the access file/);
});
