import type * as v1 from "../../../../lib/contracts/types.js";
import { logAsWarning } from "../../../../lib/errors.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { backupStandingOf } from "../../backups/backup-record.js";
import { findRecord } from "../../cluster/read-target.js";
import { pageOf } from "../paging.js";
import { ifOwn, readWatch, standingOf, unpackStatus } from "./stored-checks.js";

const LARGEST_PAGE = 1_000;
const READS_AT_ONCE = 100;

function healthOf(check: v1.ClusterCheck | undefined, stale: boolean): string {
  if (!check) return "unknown";
  if (check.errors > 0) return "error";
  if (check.warnings + check.drift > 0) return "warning";
  return stale ? "unknown" : "healthy";
}

/** Staleness is judged on each read, since an orchestrator that has died cannot mark its checks. */
async function summaryOf(
  context: ServiceContext,
  record: v1.ClusterRecord,
  stored: v1.CheckRecord | undefined,
): Promise<v1.ClusterSummary> {
  const { name, pool } = record;
  const { lastOperation, basis } = await standingOf(context, record);
  const check = stored?.check;
  const stale = check !== undefined && (stored?.basis !== basis || Date.parse(check.staleAt) < Date.now());
  const interrupted =
    lastOperation?.endedAt === "" && (await context.records.leases.get(name))?.operation !== lastOperation.id;
  // One cluster whose settings cannot be decrypted must not hide the others.
  const backups = await backupStandingOf(context, record).catch(
    logAsWarning("cannot read spec.backups", { cluster: name }),
  );
  return {
    ...{ name, pool, check, stale, health: healthOf(check, stale) },
    lastOperation: lastOperation && { ...lastOperation, interrupted },
    lastBackupAt: backups?.stored.lastGood?.createdAt ?? "",
    backupEverySeconds: backups?.everySeconds ?? 0,
  };
}

/** Returns undefined for a cluster that has gone, or that is outside the caller's access scope. */
async function readSummary(context: ServiceContext, name: string): Promise<v1.ClusterSummary | undefined> {
  const { records, accessScope } = context;
  const [record, stored] = await Promise.all([records.clusters.get(name), records.checks.get(name)]);
  if (!record || !accessScope.hasCluster(name, record.pool)) return undefined;
  return summaryOf(context, record, ifOwn(stored, record));
}

/** Reads records only until the page is full, so a page of a large fleet costs what one of a small fleet does. */
export async function listClusters(
  context: ServiceContext,
  { pageSize, pageToken, nameContains = "", unhealthyOnly }: v1.ListClustersRequest,
): Promise<v1.ListClustersResponse> {
  const size = Math.min(pageSize || LARGEST_PAGE, LARGEST_PAGE);
  const sought = nameContains.toLowerCase();
  const names = (await context.records.clusters.names()).filter((name) => name.toLowerCase().includes(sought));
  const found: v1.ClusterSummary[] = [];
  let batch = { page: [] as string[], nextPageToken: pageToken };
  // One more than a page is sought, to know whether another page follows.
  do {
    const next = { pageSize: Math.min(size + 1, READS_AT_ONCE), pageToken: batch.nextPageToken };
    batch = pageOf(names, next, (name) => name);
    for (const summary of await Promise.all(batch.page.map((name) => readSummary(context, name))))
      if (summary && !(unhealthyOnly && summary.health === "healthy")) found.push(summary);
  } while (batch.nextPageToken && found.length <= size);
  // The token is made from what the caller may see, since it holds a cluster's name.
  const { page: clusters, nextPageToken } = pageOf(found, { pageSize: size, pageToken }, ({ name }) => name);
  return { names: clusters.map(({ name }) => name), clusters, nextPageToken };
}

export async function getClusterCheck(context: ServiceContext, cluster: string): Promise<v1.GetClusterCheckResponse> {
  const record = await findRecord(context, cluster);
  const stored = ifOwn(await context.records.checks.get(record.name), record);
  return {
    summary: await summaryOf(context, record, stored),
    status: stored && unpackStatus(stored),
    upkeep: (await readWatch(context, record)).upkeep,
  };
}
