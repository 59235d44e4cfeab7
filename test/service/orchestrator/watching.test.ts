import { expect, onTestFinished, test, vi } from "vitest";
import { bucketKeys } from "../../../lib/bus/bus.js";
import { referenceOfKey } from "../../../lib/bus/vault.js";
import { putGrant } from "../../../lib/config/access-file.js";
import { sha256 } from "../../../lib/digest.js";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import { startRecurringWork } from "../../../services/orchestrator/engine/recurring-work.js";
import { Sweeper } from "../../../services/orchestrator/engine/sweeper.js";
import { ScheduledChecks } from "../../../services/orchestrator/watch/scheduled-checks.js";
import { samplesIn } from "../../support/real-prometheus.js";
import { at } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { SLIPWAY, startProcess, temporaryFolder } from "../cli/slipway-process.js";
import { clusterfileOf, ModelledFleet } from "./modelled-fleet.js";
import { until } from "./staged-operation.js";

const SMALL = { node: [] };

/** Checks as a server's are, but far more often than its setting allows. */
function checkOften(context, terms = {}) {
  const stop = startRecurringWork(context, [new ScheduledChecks(context, { everyMs: 100, ...terms })], 20);
  onTestFinished(stop);
  return stop;
}

function blocked() {
  let release: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  onTestFinished(() => release());
  return { wait: () => released, release };
}

test("two orchestrators report a host that goes down once, in the list, the metrics and the audit trail", async () => {
  const fleet = await ModelledFleet.start();
  const metrics = await fleet.serveMetrics();
  const scrape = async () => samplesIn(await (await fetch(`http://${metrics}/metrics`)).text());
  await Promise.all([fleet.serve({ checkEvery: "1s" }), fleet.serve({ checkEvery: "1s" })]);
  const [a] = await Promise.all([fleet.apply("a"), fleet.apply("b", SMALL)]);
  await until(async () =>
    expect(await scrape()).toMatchObject({
      slipway_fleet_readable: 1,
      'slipway_cluster_problems{cluster="a",severity="error"}': 0,
      'slipway_cluster_problems{cluster="b",severity="warning"}': 0,
      'slipway_cluster_nodes_ready{cluster="a"}': 2,
      'slipway_cluster_check_stale{cluster="a"}': 0,
    }),
  );

  a.host(4).down = true;
  await until(async () => expect(await fleet.problemEvents("a")).toEqual(["appeared MEMBER_UNREACHABLE 4"]));
  expect(await scrape()).toMatchObject({
    'slipway_cluster_problems{cluster="a",severity="error"}': 1,
    'slipway_cluster_problems{cluster="b",severity="error"}': 0,
    'slipway_cluster_nodes{cluster="a"}': 2,
    'slipway_cluster_nodes_ready{cluster="a"}': 1,
  });
  expect((await fleet.api.clusters.listClusters({ unhealthyOnly: true })).clusters).toMatchObject([
    { name: "a", health: "error", check: { kubernetesVersion: "v1.34.1", firstProblem: { host: at(4) } } },
  ]);
  a.host(4).down = false;
  await until(async () => expect((await fleet.problemEvents("a")).slice(1)).toEqual(["cleared MEMBER_UNREACHABLE 4"]));
  expect(await fleet.problemEvents("b")).toEqual([]);
  expect((await fleet.api.operations.listOperations({})).operations, "a check changes nothing").toHaveLength(2);

  await fleet.api.clusters.forgetCluster({ cluster: "a" });
  expect(Object.keys(await scrape()).filter((series) => series.includes('"a"'))).toEqual([]);
  const { checks, watches } = fleet.context.records;
  await until(async () => expect([await checks.names(), await watches.names()]).toEqual([["b"], ["b"]]));
});

test("a check is made by one orchestrator, and gives way to an operation", async () => {
  const fleet = await ModelledFleet.start();
  await fleet.serve();
  const site = await fleet.apply("a", SMALL);
  const [look, step] = [blocked(), blocked()];
  Object.assign(site, { logins: [], beforeLogin: look.wait, beforeStep: step.wait });
  for (const _ of [1, 2, 3]) checkOften(await fleet.connect("orchestrator"));
  await until(() => expect(site.logins).toEqual([1]));
  site.beforeLogin = () => undefined;
  await fleet.apply("clock", SMALL).then(() => fleet.checks("clock", 2));
  expect(site.logins, "the others leave the cluster to the check that is under way").toEqual([1]);

  const applying = fleet.apply("a");
  await until(async () => expect((await fleet.summaryOf("a")).lastOperation.endedAt).toBe(""));
  look.release();
  await until(async () => expect(await fleet.context.records.workLeases("check").get("a")).toBeUndefined());
  site.logins = [];
  await fleet.checks("clock", 2);
  expect([site.logins, (await fleet.summaryOf("a")).check]).toEqual([[], undefined]);
  step.release();
  await applying;
  await until(async () => expect(await fleet.summaryOf("a")).toMatchObject({ health: "healthy", check: { hosts: 2 } }));
  expect(await fleet.problemEvents("a")).toEqual([]);
});

test("neither a check that hangs nor a server that has gone leaves a cluster healthy", async () => {
  const fleet = await ModelledFleet.start();
  await fleet.serve();
  const site = await fleet.apply("a", SMALL);
  await fleet.api.clusters.getCluster({ cluster: "a" });
  expect(await fleet.summaryOf("a")).toMatchObject({ health: "healthy", stale: false });
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 13 * 60_000 });
  const later = await fleet.summaryOf("a").finally(() => vi.useRealTimers());
  expect(later).toMatchObject({ health: "unknown", stale: true });

  site.beforeLogin = blocked().wait;
  checkOften(fleet.context, { limitMs: 200 });
  await until(async () => expect(await fleet.problemEvents("a")).toEqual(["appeared CHECK_TIMED_OUT"]));
  expect(await fleet.api.clusters.getClusterCheck({})).toMatchObject({
    summary: { health: "error", check: { observed: false, kubernetesVersion: "v1.34.1" } },
    status: { hosts: [{ address: at(1) }], problems: [{ code: "CHECK_TIMED_OUT" }] },
  });
});

test("a password that has changed is tried on two hosts, twice, and then only when a person asks", async () => {
  const fleet = await ModelledFleet.start();
  await fleet.serve();
  const site = await fleet.apply("a", { node: [4, 5, 6] });
  const { context } = fleet;
  const setPassword = (password, ...numbers) => {
    for (const number of numbers) site.host(number).password = password;
  };
  onTestFinished(() => void vi.useRealTimers());
  /** Makes one check as a server that has just started would, and returns the hosts that it logged in to. */
  const check = async (hoursLater = 0) => {
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + hoursLater * 3_600_000, shouldAdvanceTime: true });
    site.logins = [];
    const checks = new ScheduledChecks(context, { everyMs: 1_000 });
    await checks.run(await context.records.clusters.get("a"), new AbortController().signal);
    return site.logins.sort().join();
  };
  setPassword("second", 1, 4, 5, 6);
  expect([await check(), await check(0.9), await check(0.2), await check(100)]).toEqual(["1,4", "", "1,4", ""]);
  const { summary, status } = await fleet.api.clusters.getClusterCheck({});
  expect(summary.health).toBe("error");
  expect(status.problems.filter(({ code }) => code === "LOGIN_HELD")).toHaveLength(4);

  await fleet.api.clusters.setLogin({ cluster: "a", ssh: { password: "second" } });
  expect(await check()).toBe("1,4,5,6");
  setPassword("refused while it boots", 4, 5);
  await check();
  setPassword("second", 4);
  expect([await check(), await check(100)]).toEqual(["1,4,5,6", "1,4,6"]);
  setPassword("second", 5);
  await fleet.api.clusters.getCluster({});
  expect(await check()).toBe("1,4,5,6");
  expect((await fleet.summaryOf("a")).health).toBe("healthy");

  const { accessRefs } = await context.records.watches.get("a");
  const stored = async () => (await bucketKeys(context.bus, "secrets", ">")).map(referenceOfKey);
  await until(async () => expect(await new Sweeper(context, true).sweep()).toBe(true));
  expect(await stored(), "a sweep keeps the login that each check needs").toContain(accessRefs[0]);
  setPassword("third", 1, 4, 5, 6);
  await fleet.api.clusters.setLogin({ cluster: "a", ssh: { password: "third" } });
  await until(async () => expect(await stored(), "but not once it is replaced").not.toContain(accessRefs[0]));
});

test("`status --all` waits for no site that is down, and `clusters` lists a tenant's own from what it found", async () => {
  const fleet = await ModelledFleet.start();
  const { address, context } = await fleet.serve();
  const names = ["a.down", "a.up", "b"];
  const [down] = await Promise.all(names.map((name) => fleet.apply(name, SMALL)));
  putGrant(context.settings.accessFile, { name: "t", role: "view", tokenSha256: sha256("t"), clusters: ["a.*"] });
  const slipway = (...args) =>
    startProcess(temporaryFolder(), [...SLIPWAY, ...args], { SLIPWAY_SERVER: address, SLIPWAY_TOKEN: "t" });
  const silence = blocked();
  down.beforeLogin = silence.wait;
  down.host(1).down = true;
  const looking = slipway("status", "--all");
  await looking.prints("a.up: ");
  silence.release();
  expect(await looking.ended).toMatchObject({ code: 1, stdout: expect.stringContaining("a.down: cannot be observed") });

  const [text, json] = await Promise.all([slipway("clusters").ended, slipway("clusters", "--json").ended]);
  expect(text.stdout).toMatch(/^a\.up +v1\.34\.1 +1\/1 +healthy +3649d +- +apply succeeded \w+ ago +\w+ ago$/m);
  expect(JSON.parse(json.stdout)).toMatchObject([
    { name: "a.down", health: "error", check: { observed: false, firstProblem: { code: "CLUSTER_UNOBSERVABLE" } } },
    { name: "a.up", health: "healthy", lastOperation: { workflow: "apply", state: "succeeded" } },
  ]);

  const tenant = connectApi(address, { token: "t" });
  onTestFinished(tenant.close);
  const first = await tenant.clusters.listClusters({ pageSize: 1 });
  const second = await tenant.clusters.listClusters({ pageSize: 1, pageToken: first.nextPageToken });
  expect([first.names, second.names, second.nextPageToken]).toEqual([["a.down"], ["a.up"], ""]);
  expect((await tenant.clusters.listClusters({ nameContains: "UP" })).names).toEqual(["a.up"]);
  await expect(tenant.clusters.getClusterCheck({ cluster: "b" })).rejects.toThrow("no record");

  await fleet.api.clusters.getCluster({ clusterfile: clusterfileOf("b") });
  expect((await fleet.summaryOf("b")).check, "a look with another file is no check").toBeUndefined();
});
