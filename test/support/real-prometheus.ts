import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "../../lib/cache.js";
import { unpackPackages } from "../../lib/download/debian-packages.js";
import { packagePath } from "../../lib/package-path.js";

export const ALERT_RULES = packagePath("deploy/prometheus/alerts.yml");

/** The paths of Debian's prometheus and promtool. */
export async function prometheusPrograms() {
  const folder = await cached("test-prometheus", [], (into) => unpackPackages("bookworm", ["prometheus"], into));
  const programOf = (name) => join(folder, "prometheus/usr/bin", name);
  return { prometheus: programOf("prometheus"), promtool: programOf("promtool") };
}

/** The command of a Prometheus that scrapes `target` every two seconds, and evaluates the shipped rules as often. */
export async function prometheusCommand(parent, target, listen) {
  const folder = mkdtempSync(join(parent, "prometheus-"));
  const settings = {
    global: { scrape_interval: "2s", evaluation_interval: "2s" },
    rule_files: [ALERT_RULES],
    scrape_configs: [{ job_name: "slipway", static_configs: [{ targets: [target] }] }],
  };
  writeFileSync(join(folder, "prometheus.yml"), JSON.stringify(settings));
  return [
    (await prometheusPrograms()).prometheus,
    `--config.file=${join(folder, "prometheus.yml")}`,
    `--storage.tsdb.path=${join(folder, "data")}`,
    `--web.listen-address=${listen}`,
  ];
}

/** The firing alerts in an answer of /api/v1/alerts, each as its name and its cluster. */
export const firingIn = ({ data }) =>
  data.alerts.filter(({ state }) => state === "firing").map(({ labels }) => `${labels.alertname} ${labels.cluster}`);

/** The samples of a scrape, by their name and labels as it spells them. */
export const samplesIn = (text) =>
  Object.fromEntries([...text.matchAll(/^(slipway_\S+) (\S+)$/gm)].map(([, series, value]) => [series, Number(value)]));
