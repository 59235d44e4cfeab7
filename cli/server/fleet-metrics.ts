import { setTimeout as delay } from "node:timers/promises";
import { Gauge, Registry } from "prom-client";
import type { ClusterSummary } from "../../lib/contracts/types.js";
import { logAsWarning } from "../../lib/errors.js";

/** Prometheus gives a scrape ten seconds by default, and the process's own metrics must still reach it. */
const READ_WITHIN_MS = 5_000;

const secondsOf = (time: string | undefined): number | undefined => (time ? Date.parse(time) / 1000 : undefined);

type Reading = (cluster: ClusterSummary) => number | boolean | undefined;

/** A cluster for which a reading is undefined has no such series. */
const GAUGES: [name: string, help: string, read: Reading][] = [
  ["check_stale", "1 if the cluster has no check, or its latest is out of date.", (c) => c.stale || !c.check],
  ["last_check_timestamp_seconds", "When the latest check began.", (c) => secondsOf(c.check?.checkedAt)],
  ["observed", "1 if the latest check could read the cluster's API.", (c) => c.check?.observed],
  ["drift", "Changes that apply would make.", ({ check }) => (check?.observed ? check.drift : undefined)],
  ["nodes", "Hosts that are members or should be.", ({ check }) => (check?.observed ? check.hosts : undefined)],
  ["nodes_ready", "Nodes that are Ready.", ({ check }) => (check?.observed ? check.hostsReady : undefined)],
  [
    "certificate_expiry_timestamp_seconds",
    "When the soonest certificate expires.",
    (c) => secondsOf(c.check?.certificatesExpireAt),
  ],
  ["last_backup_timestamp_seconds", "When the last good backup was taken.", (c) => secondsOf(c.lastBackupAt)],
  ["backup_interval_seconds", "The interval of spec.backups.", (c) => c.backupEverySeconds || undefined],
  [
    "last_snapshot_timestamp_seconds",
    "When the newest scheduled snapshot on a master was taken.",
    (c) => secondsOf(c.check?.lastSnapshotAt),
  ],
  [
    "operation_running",
    "1 while an operation runs, during which the cluster is not checked.",
    ({ lastOperation }) => lastOperation?.endedAt === "" && !lastOperation.interrupted,
  ],
];

/**
 * Renders the clusters' metrics from the stored checks. Nothing is kept between scrapes, so every orchestrator gives
 * the same values, a forgotten cluster has none, and so has any cluster while the records cannot be read.
 */
export async function renderFleetMetrics(read: () => Promise<ClusterSummary[]>): Promise<string> {
  const reading = read().catch(logAsWarning("cannot read the clusters' checks for /metrics"));
  const clusters = await Promise.race([reading, delay(READ_WITHIN_MS, undefined, { ref: false })]);
  const registry = new Registry();
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name: `slipway_${name}`, help, labelNames, registers: [registry] });
  gauge("fleet_readable", "1 if the clusters' checks could be read for this scrape.").set(clusters ? 1 : 0);
  const problems = gauge("cluster_problems", "Problems that the latest check found.", "cluster", "severity");
  for (const { name: cluster, check } of clusters ?? []) {
    if (!check) continue;
    problems.set({ cluster, severity: "error" }, check.errors);
    problems.set({ cluster, severity: "warning" }, check.warnings);
  }
  for (const [name, help, readFrom] of GAUGES) {
    const series = gauge(`cluster_${name}`, help, "cluster");
    for (const cluster of clusters ?? []) {
      const value = readFrom(cluster);
      if (value !== undefined) series.set({ cluster: cluster.name }, Number(value));
    }
  }
  return registry.metrics();
}
