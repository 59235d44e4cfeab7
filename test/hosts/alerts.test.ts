import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { renderFleetMetrics } from "../../cli/server/fleet-metrics.js";
import { clusterSummaryCodec } from "../../lib/contracts/codecs.js";
import { packagePath } from "../../lib/package-path.js";
import { runTool } from "../../lib/programs.js";
import { eventually, startProcess, temporaryFolder } from "../service/cli/slipway-process.js";
import { ModelledFleet } from "../service/orchestrator/modelled-fleet.js";
import { ALERT_RULES, firingIn, prometheusCommand, prometheusPrograms, samplesIn } from "../support/real-prometheus.js";

const RULE_TESTS = packagePath("test/fixtures/prometheus/alerts.test.yml");
const [{ rules }] = parse(readFileSync(ALERT_RULES, "utf8")).groups;
let promtool: string;

beforeAll(async () => {
  ({ promtool } = await prometheusPrograms());
});

test("promtool passes the tests of the alert rules, which cover every rule", async () => {
  expect(await runTool(promtool, ["test", "rules", RULE_TESTS])).toContain("SUCCESS");
  const cases = readFileSync(RULE_TESTS, "utf8");
  expect(rules.map(({ alert }) => alert).filter((name) => !cases.includes(name))).toEqual([]);
});

test("a server has every metric that a rule reads, and promtool finds no fault in them", async () => {
  const time = new Date().toISOString();
  const check = { checkedAt: time, observed: true, certificatesExpireAt: time, lastSnapshotAt: time };
  const cluster = clusterSummaryCodec.create({ name: "a", check, lastBackupAt: time, backupEverySeconds: 60 });
  const text = await renderFleetMetrics(async () => [cluster]);
  const served = Object.keys(samplesIn(text)).map((series) => series.split("{")[0]);
  expect(served).toEqual(expect.arrayContaining(rules.flatMap(({ expr }) => expr.match(/slipway_\w+/g))));
  expect(execFileSync(promtool, ["check", "metrics"], { input: text, encoding: "utf8" })).toBe("");
  const unreadable = await renderFleetMetrics(() => Promise.reject(new Error("NATS is down")));
  expect(samplesIn(unreadable)).toEqual({ slipway_fleet_readable: 0 });
});

test("Prometheus fires the shipped alert for a model host that is down, and clears it", async () => {
  const fleet = await ModelledFleet.start();
  const command = await prometheusCommand(temporaryFolder(), await fleet.serveMetrics(), "127.0.0.1:0");
  const prometheus = startProcess(temporaryFolder(), command);
  await fleet.serve({ checkEvery: "1s" });
  const site = await fleet.apply("a");
  site.host(4).down = true;
  await prometheus.prints("Server is ready");
  const [, address] = /"Listening on" address=(\S+)/.exec(prometheus.printed.stderr);
  const firing = async () => firingIn(await (await fetch(`http://${address}/api/v1/alerts`)).json());
  await eventually(async () => expect(await firing()).toEqual(["SlipwayClusterErrors a"]));
  site.host(4).down = false;
  await eventually(async () => expect(await firing()).toEqual([]));
});
