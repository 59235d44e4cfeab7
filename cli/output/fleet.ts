import type { ClusterSummary, GetClusterResponse, Problem } from "../../lib/contracts/types.js";
import { summarise } from "../../lib/errors.js";
import { problemJson } from "./problems.js";
import { renderFindings } from "./status.js";
import { counted, enumWord, indented, type Line, type Style, table } from "./text.js";

const DAY_SECONDS = 86_400;
const STYLES: Record<string, Style> = { error: "red", warning: "yellow" };

/** A span in its largest unit, such as 3m or 12d. */
function roughly(spanMs: number): string {
  const seconds = Math.max(0, Math.floor(spanMs / 1000));
  const units = Object.entries({ d: DAY_SECONDS, h: 3_600, m: 60 });
  const [unit, size] = units.find(([, each]) => seconds >= each) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

const ago = (time: string, now: number): string => `${roughly(now - Date.parse(time))} ago`;

function healthText({ health, check }: ClusterSummary): string {
  if (!check) return "unknown";
  if (!check.observed) return "cannot be observed";
  const counts = [
    check.errors > 0 && counted(check.errors, "error"),
    check.warnings > 0 && counted(check.warnings, "warning"),
  ];
  return counts.filter(Boolean).join(", ") || (check.drift > 0 ? "drift" : health);
}

function backupText({ lastBackupAt, check }: ClusterSummary, now: number): string {
  if (lastBackupAt) return ago(lastBackupAt, now);
  return check?.lastSnapshotAt ? `${ago(check.lastSnapshotAt, now)}, on a master` : "-";
}

function operationText({ lastOperation: last }: ClusterSummary, now: number): string {
  if (!last) return "-";
  const state = last.interrupted ? "interrupted" : enumWord(last.state);
  return `${last.workflow} ${state}${last.endedAt && ` ${ago(last.endedAt, now)}`}`;
}

function rowOf(cluster: ClusterSummary, now: number): string[] {
  const { name, check, stale } = cluster;
  const leftMs = Date.parse(check?.certificatesExpireAt ?? "") - now;
  return [
    name,
    check?.kubernetesVersion || "-",
    check?.observedAt ? `${check.observed ? check.hostsReady : "?"}/${check.hosts}` : "-",
    healthText(cluster),
    Number.isNaN(leftMs) ? "-" : leftMs < 0 ? "expired" : roughly(leftMs),
    backupText(cluster, now),
    operationText(cluster, now),
    check ? `${ago(check.checkedAt, now)}${stale ? ", stale" : ""}` : "never",
  ];
}

export function renderClusters(clusters: ClusterSummary[], now: number): Line[] {
  if (clusters.length === 0) return ["There is no record of any cluster."];
  const heading = ["NAME", "VERSION", "READY", "HEALTH", "CERTIFICATES", "LAST BACKUP", "LAST OPERATION", "CHECKED"];
  const rows = table([heading, ...clusters.map((cluster) => rowOf(cluster, now))]);
  const problems = clusters.flatMap(({ name, check }) =>
    check?.firstProblem ? `${name}: ${summarise(check.firstProblem)}` : [],
  );
  const advice = clusters.some(({ stale, check }) => stale || !check) ? ["`slipway status --all` looks now."] : [];
  return [
    ...rows.map((text, index) => ({ text, style: STYLES[clusters[index - 1]?.health ?? ""] })),
    ...[problems, advice].flatMap((lines) => (lines.length > 0 ? ["", ...lines] : [])),
  ];
}

export function clusterJson({ check, lastOperation: last, ...rest }: ClusterSummary): object {
  return {
    ...rest,
    check: check ? { ...check, firstProblem: check.firstProblem ? problemJson(check.firstProblem) : null } : null,
    lastOperation: last
      ? {
          ...{ id: last.id, workflow: last.workflow, state: enumWord(last.state), interrupted: last.interrupted },
          ...{ caller: last.caller, startedAt: last.startedAt, endedAt: last.endedAt },
        }
      : null,
  };
}

/** One cluster's part of `status --all`. Without a status, the problems say why it could not be observed. */
export function renderLook(name: string, status: GetClusterResponse | undefined, problems: Problem[]): Line[] {
  const ready = status?.hosts.filter(({ state }) => state === "ready" || state === "cordoned").length ?? 0;
  const state = status ? `${status.image}, ${counted(ready, "node")} ready` : "cannot be observed";
  const drift =
    status?.drift.length && problems.length === 0 ? [`Drift: ${counted(status.drift.length, "change")}.`] : [];
  return [{ text: `${name}: ${state}`, style: "bold" }, ...indented([...renderFindings(problems), ...drift])];
}
