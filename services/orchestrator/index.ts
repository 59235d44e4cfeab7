import { eraseOldStagedBackups } from "../../lib/backup/staged-backup.js";
import { setAuditRetention } from "../../lib/bus/bus.js";
import { requireWholeState } from "../../lib/bus/restore-marker.js";
import type { ListClustersResponse } from "../../lib/contracts/types.js";
import { logAsWarning } from "../../lib/errors.js";
import { everyPage } from "../../lib/grpc/every-page.js";
import { measure } from "../../lib/metrics.js";
import type { RunningService, ServiceContext } from "../../lib/service/service-context.js";
import { serveAgentStore } from "./agent-store.js";
import { checkIntervalMs } from "./api/fleet/check-cluster.js";
import { listClusters } from "./api/fleet/list-clusters.js";
import { serveApi } from "./api/serve-api.js";
import { Operations } from "./engine/operations.js";
import { type RecurringWork, startRecurringWork } from "./engine/recurring-work.js";
import { Sweeper } from "./engine/sweeper.js";
import { scheduledBackups } from "./watch/scheduled-backups.js";
import { type CheckTerms, ScheduledChecks } from "./watch/scheduled-checks.js";
import { startDueUpkeep } from "./watch/scheduled-upkeep.js";

export { revokeKubeconfigs } from "./api/access/revoke-kubeconfigs.js";

export interface OrchestratorOptions {
  /** gRPC bind targets: unix sockets, or HOST:PORT. */
  addresses: string[];
  /**
   * Only a `server` may share NATS with other orchestrators; the others know that any lease they find is stale.
   * `embedded` resumes another process's operation only when asked to, since `status` must not change a cluster.
   */
  mode: "embedded" | "server" | "sole-server";
}

const TAKE_OVER_EVERY_MS = 2_000;
const TICKS_IN_AN_INTERVAL = 4;

/** Starts what a server does for its clusters unasked, and returns the function that stops it. */
async function startWatching(
  context: ServiceContext,
  operations: Operations,
  isAlone: boolean,
): Promise<() => Promise<void>> {
  const everyMs = checkIntervalMs(context.settings);
  const works: RecurringWork[] = [scheduledBackups(context)];
  const afterwards: CheckTerms["afterwards"] = (record, outcome) =>
    startDueUpkeep(context, operations, record, outcome);
  if (everyMs > 0) works.push(new ScheduledChecks(context, { everyMs, afterwards }));
  if (isAlone) for (const { name } of works) await context.records.workLeases(name).clear();
  const pages = (): Promise<ListClustersResponse[]> => everyPage((page) => listClusters(context, page));
  measure({ of: "fleet", read: async () => (await pages()).flatMap(({ clusters }) => clusters) });
  return startRecurringWork(context, works, everyMs / TICKS_IN_AN_INTERVAL || undefined);
}

export async function startOrchestrator(
  context: ServiceContext,
  { addresses, mode }: OrchestratorOptions,
): Promise<RunningService & { ports: number[] }> {
  await requireWholeState(context.bus);
  if (mode !== "server") await context.records.leases.clear();
  const { auditRetentionDays } = context.settings;
  if (auditRetentionDays !== null) await setAuditRetention(context.bus, auditRetentionDays);
  const operations = new Operations(context);
  const isEmbedded = mode === "embedded";
  serveAgentStore(context);
  const sweeper = new Sweeper(context, mode === "server");
  const api = await serveApi(context, operations, { addresses, isEmbedded, sweeper });
  const takeOver = (): void => {
    const { dropped } = operations.driver;
    if (isEmbedded && dropped.size === 0) return;
    operations
      .takeOverInterrupted((id) => !isEmbedded || dropped.has(id), { isAttended: isEmbedded })
      .catch(logAsWarning("cannot look for interrupted operations"));
  };
  const timer = setInterval(takeOver, TAKE_OVER_EVERY_MS).unref();
  await eraseOldStagedBackups(context);
  // An embedded server sweeps once, when it closes.
  if (!isEmbedded) sweeper.keepSweeping();
  const stopWatching = isEmbedded ? undefined : await startWatching(context, operations, mode === "sole-server");
  return {
    ports: api.ports,
    async drain(): Promise<void> {
      clearInterval(timer);
      api.stopServing();
      await stopWatching?.();
      if (mode === "server") operations.driver.handOver();
      await operations.driver.drain();
    },
    async close(): Promise<void> {
      clearInterval(timer);
      api.close();
      await stopWatching?.();
      await sweeper.close();
    },
  };
}
