import { expect, onTestFinished, test, vi } from "vitest";
import { checkCluster } from "../../../services/orchestrator/api/fleet/check-cluster.js";
import { LoginGate } from "../../../services/orchestrator/api/fleet/login-gate.js";
import { Operations } from "../../../services/orchestrator/engine/operations.js";
import { startDueUpkeep } from "../../../services/orchestrator/watch/scheduled-upkeep.js";
import { at } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { clusterfileOf, ModelledFleet } from "./modelled-fleet.js";
import { audited, until } from "./staged-operation.js";

const MINUTE_MS = 60_000;
const ALWAYS = { from: "00:00", to: "00:00" };
const timeOfDay = (inMinutes) => new Date(Date.now() + inMinutes * MINUTE_MS).toISOString().slice(11, 16);

async function operationsOf(fleet) {
  const { operations } = await fleet.api.operations.listOperations({});
  return operations.reverse().map(({ workflow, state }) => `${workflow} ${state.split("_")[2].toLowerCase()}`);
}

/** Returns a function that makes one check some minutes from now, and gives the operations that the check started. */
function checksByHand(fleet) {
  const { context } = fleet;
  const operations = new Operations(context);
  onTestFinished(() => void vi.useRealTimers());
  return async (minutesLater = 0) => {
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + minutesLater * MINUTE_MS, shouldAdvanceTime: true });
    const [before, record] = [await operationsOf(fleet), await context.records.clusters.get("a")];
    const outcome = await checkCluster(context, "a", await LoginGate.forCaller(context, record));
    await startDueUpkeep(context, operations, record, outcome);
    await operations.driver.drain();
    return (await operationsOf(fleet)).slice(before.length);
  };
}

test("a server renews certificates and repairs a node by itself, as audited operations", async () => {
  const fleet = await ModelledFleet.start();
  await fleet.serve({ checkEvery: "1s" });
  const site = await fleet.apply("a", { upkeep: { renewCertificates: true, repair: true, window: ALWAYS } });
  const record = await fleet.context.records.clusters.get("a");
  site.host(4).broken = ["kubelet"];
  site.host(1).daysLeft = 20;
  await until(async () =>
    expect((await operationsOf(fleet)).sort()).toEqual(["apply succeeded", "cert-renew succeeded", "upkeep succeeded"]),
  );
  await until(async () => expect((await fleet.summaryOf("a")).health).toBe("healthy"));
  const [, ...requests] = await audited(fleet.context, "slipway.audit.a.*.requested");
  expect(requests.map(({ data }) => data.caller)).toEqual(Array(2).fill(expect.stringMatching(/^upkeep by orch/)));
  expect(await fleet.context.records.clusters.get("a")).toEqual({ ...record, lastOperation: expect.any(String) });
  expect((await fleet.api.clusters.getClusterfile({})).clusterfile).toContain("renewCertificates: true");
});

test("upkeep needs its switch and its window, and backs off while it fails", async () => {
  const fleet = await ModelledFleet.start();
  await fleet.serve();
  const window = { from: timeOfDay(60), to: timeOfDay(600) };
  const site = await fleet.apply("a", { upkeep: { repair: true, window } });
  const check = checksByHand(fleet);
  site.host(1).daysLeft = 20;
  site.host(4).broken = ["kubelet"];
  site.failSteps();
  expect(await check()).toEqual([]);
  expect(await check(61)).toEqual(["upkeep failed"]);
  expect(await check(14)).toEqual([]);
  expect(await check(2)).toEqual(["upkeep failed"]);
  expect(await check(29)).toEqual([]);
  expect((await fleet.api.clusters.getClusterCheck({})).upkeep).toMatchObject([{ task: "repair", count: 2 }]);
  site.beforeStep = () => undefined;
  expect(await check(2)).toEqual(["upkeep succeeded"]);
  expect(await check(61), "the certificates are left alone").toEqual([]);
  expect((await fleet.api.clusters.getClusterCheck({})).upkeep).toEqual([]);
});

test("upkeep leaves to a person a removal, and an apply of theirs that has failed", async () => {
  const fleet = await ModelledFleet.start();
  await fleet.serve();
  const upkeep = { repair: true, window: ALWAYS };
  const site = await fleet.apply("a", { node: [4, 5], upkeep });
  const check = checksByHand(fleet);
  const refusals = async () =>
    (await audited(fleet.context, "slipway.audit.a._.refused")).flatMap(({ data }) => data.problems[0].message);
  site.host(4).broken = ["kubelet"];
  const { model } = site;
  const machine = model.machine(at(5));
  model.machines.delete(at(5));
  expect(await check()).toEqual([]);
  expect(await refusals()).toEqual(["upkeep does not make the change remove-worker"]);

  model.machines.set(at(5), machine);
  site.failSteps();
  await fleet.apply("a", { node: [4, 5], upkeep, env: ["REGION=north"] });
  site.beforeStep = () => undefined;
  expect(await check(60), "the failed apply can still be resumed").toEqual([]);
  expect(await refusals()).toHaveLength(1);
  expect(await check(24 * 60)).toEqual([]);
  expect((await refusals())[1]).toBe("spec.env.REGION on record is not what was last applied to the cluster");
  expect(site.host(4).broken).toEqual(["kubelet"]);
});

test("the file of a renewal, whose plan shows no setting, does not turn upkeep on", async () => {
  const fleet = await ModelledFleet.start();
  await fleet.serve();
  await fleet.apply("a");
  const clusterfile = clusterfileOf("a", { upkeep: { repair: true, window: ALWAYS } });
  await fleet.api.clusters.renewCertificates({ clusterfile });
  await until(async () => expect(await operationsOf(fleet)).toEqual(["apply succeeded", "cert-renew succeeded"]));
  expect((await fleet.api.clusters.getClusterfile({})).clusterfile).not.toContain("upkeep");
});
