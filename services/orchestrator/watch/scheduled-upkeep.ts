import { randomUUID } from "node:crypto";
import { DUE_DAYS } from "../../../lib/cluster/certificates.js";
import { isWindowOpen } from "../../../lib/cluster/maintenance-window.js";
import { clusterSpecCodec, planRequestCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { logAsWarning } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Outcome } from "../api/fleet/check-cluster.js";
import { LoginGate } from "../api/fleet/login-gate.js";
import { readWatch, standingOf, updateWatch } from "../api/fleet/stored-checks.js";
import type { Caller } from "../engine/caller.js";
import { ChangeRequest } from "../engine/change-request.js";
import type { Operations } from "../engine/operations.js";
import { isRepair } from "../workflows/upkeep.js";

const DAY_MS = 86_400_000;
const FIRST_PAUSE_MS = 900_000;
/** The longest pause is under a day, so that a daily window is never skipped. */
const LONGEST_PAUSE_MS: number = 16 * 3_600_000;

interface UpkeepTask {
  name: string;
  call: keyof v1.PlanRequest;
  isWanted(settings: v1.UpkeepSettings): boolean;
  isNeeded(status: v1.GetClusterResponse, spec: v1.ClusterSpec): boolean;
  isSafe?(status: v1.GetClusterResponse): boolean;
}

/** A short-lived certificate is always within the usual days, and is renewed in the last third of its life instead. */
function hasDueCertificate({ certificates }: v1.GetClusterResponse, spec: v1.ClusterSpec): boolean {
  const dueMs = Math.min(DUE_DAYS * DAY_MS, (spec.certificateLifetimeSeconds * 1000) / 3 || Number.POSITIVE_INFINITY);
  return certificates.some(
    ({ name, authority, expiresAt }) =>
      !authority && !name.startsWith("external-etcd") && Date.parse(expiresAt) - Date.now() < dueMs,
  );
}

/** A check starts one task at most, and the first that may run. */
const TASKS: UpkeepTask[] = [
  {
    name: "renew-certificates",
    call: "renewCertificates",
    isWanted: ({ renewCertificates }) => renewCertificates,
    isNeeded: hasDueCertificate,
    // A renewal restarts each master's etcd member, which the quorum may not bear while another is down.
    isSafe: ({ etcdMembers }) => etcdMembers.every(({ healthy }) => healthy),
  },
  { name: "repair", call: "upkeep", isWanted: ({ repair }) => repair, isNeeded: ({ drift }) => drift.some(isRepair) },
];

const pauseAfter = (count: number): number => Math.min(FIRST_PAUSE_MS * 2 ** (count - 1), LONGEST_PAUSE_MS);

/** A new operation ends an interrupted one, and a failed one can no longer be resumed once another has run. */
async function awaitsAPerson(
  context: ServiceContext,
  record: v1.ClusterRecord,
  attempts: v1.UpkeepAttempts[],
): Promise<boolean> {
  const unfinished = await context.records.unfinished.list();
  if (unfinished.some(({ operation }) => operation?.cluster === record.name)) return true;
  const { lastOperation: last } = await standingOf(context, record);
  if (!last || last.state === "OPERATION_STATE_SUCCEEDED") return false;
  // Whoever cancels upkeep's own operation does not want it back in a quarter of an hour.
  const isOwnFailure =
    last.state === "OPERATION_STATE_FAILED" && attempts.some(({ operation }) => operation === last.id);
  return !isOwnFailure && Date.now() - Date.parse(last.endedAt) < DAY_MS;
}

/**
 * Starts the task of spec.upkeep that a check has found due, as an ordinary operation. Every attempt lengthens the
 * pause before the next, until a check finds nothing to do. That also slows a repair that succeeds and does not help.
 */
export async function startDueUpkeep(
  context: ServiceContext,
  operations: Operations,
  record: v1.ClusterRecord,
  { status }: Outcome,
): Promise<void> {
  if (!status) return;
  const spec = await context.vault.get(clusterSpecCodec, record.specRef);
  const { upkeep: settings } = spec;
  const needed = TASKS.filter((task) => settings && task.isWanted(settings) && task.isNeeded(status, spec));
  const { upkeep: stored } = await readWatch(context, record);
  const isPausing = ({ notBefore }: v1.UpkeepAttempts): boolean => Date.parse(notBefore) > Date.now();
  const attempts = stored.filter((each) => isPausing(each) || needed.some(({ name }) => name === each.task));
  if (attempts.length < stored.length) await updateWatch(context, record, () => ({ upkeep: attempts }));

  const mayRun = ({ name, isSafe }: UpkeepTask): boolean =>
    (isSafe?.(status) ?? true) && !attempts.some((each) => each.task === name && isPausing(each));
  const task = needed.find(mayRun);
  if (!task || !settings?.window || !isWindowOpen(settings.window, new Date())) return;
  // An operation would try the logins that the check has held back.
  const gate = await LoginGate.forCaller(context, record);
  if (spec.hosts.some((host) => gate.isHeld(host)) || status.problems.some(({ check }) => check === "login")) return;
  if (await awaitsAPerson(context, record, attempts)) return;

  const message = planRequestCodec.create({ [task.call]: { cluster: record.name, requestId: randomUUID() } });
  const caller: Caller = {
    name: `upkeep by ${context.instance}`,
    role: "operate",
    accessScope: context.accessScope,
    requestSpace: "",
  };
  const request = new ChangeRequest(message, caller);
  const count = (attempts.find((each) => each.task === task.name)?.count ?? 0) + 1;
  const note = (operation: string): Promise<void> => {
    const attempt = {
      task: task.name,
      count,
      notBefore: new Date(Date.now() + pauseAfter(count)).toISOString(),
      operation,
    };
    return updateWatch(context, record, () => ({
      upkeep: [...attempts.filter((each) => each.task !== task.name), attempt],
    }));
  };
  // The attempt is noted first, so that one which kills the orchestrator is not repeated at once.
  await note(request.operationId);
  await operations.start(request).catch((error: unknown) => {
    logAsWarning(`cannot start the upkeep task ${task.name}`, { cluster: record.name })(error);
    // The last operation may still be that of an earlier attempt, whose failure must not count as a person's.
    return note(attempts.find((each) => each.task === task.name)?.operation ?? "");
  });
}
