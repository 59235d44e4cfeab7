import { clusterSpecCodec, hostSpecCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterRecord } from "../../../lib/contracts/types.js";
import { sha256 } from "../../../lib/digest.js";
import { spellDuration } from "../../../lib/duration.js";
import { asError, failed } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { checkCluster, type Outcome, storeCheck } from "../api/fleet/check-cluster.js";
import { LoginGate } from "../api/fleet/login-gate.js";
import { readWatch, standingOf, updateWatch } from "../api/fleet/stored-checks.js";
import { withAccess } from "../cluster/observer.js";
import type { RecurringWork } from "../engine/recurring-work.js";
import { problemChanges, sendEvents } from "./problem-events.js";

/** sshd's penalties alone can hold a login up for two minutes. */
const SHORTEST_LIMIT_MS = 180_000;
const LONGEST_LIMIT_MS = 900_000;
const WHILE_BUSY_MS = 1_000;

/** Each cluster has a moment of its own in the interval, which every orchestrator derives from its name. */
export function nextTurn(name: string, afterMs: number, everyMs: number): number {
  const offsetMs = Number.parseInt(sha256(name).slice(0, 10), 16) % everyMs;
  return (Math.floor((afterMs - offsetMs) / everyMs) + 1) * everyMs + offsetMs;
}

async function accessRefsOf(context: ServiceContext, { specRef }: ClusterRecord): Promise<string[]> {
  const spec = await context.vault.get(clusterSpecCodec, specRef);
  // A Node that the record does not list gets the cluster's own login.
  const hosts = [...spec.hosts, hostSpecCodec.create({ ssh: spec.ssh })];
  const all = await Promise.all(hosts.map((host) => withAccess(context, spec, host)));
  return [...new Set(all.map(({ accessRef }) => accessRef))];
}

export interface CheckTerms {
  everyMs: number;
  /** A check that takes longer is given up, and counts as an error. */
  limitMs?: number;
  /** Runs after each check that is stored, under the same lease. */
  afterwards?(record: ClusterRecord, outcome: Outcome): Promise<void>;
}

/** Checks each cluster once in every interval, and after each operation. It never takes a cluster's own lease. */
export class ScheduledChecks implements RecurringWork {
  readonly name = "check";
  // A check mostly waits, and one of a site that is down waits long.
  readonly atOnce = 32;
  private readonly startedAt: number = Date.now();

  constructor(
    private readonly context: ServiceContext,
    private readonly terms: CheckTerms,
  ) {}

  async dueAt(record: ClusterRecord): Promise<number> {
    const { context, startedAt } = this;
    const [watch, { basis, lastOperation }] = await Promise.all([
      readWatch(context, record),
      standingOf(context, record),
    ]);
    const checkedAt = Date.parse(watch.checkedAt) || 0;
    // A server that has just started leaves its old clusters to their turns, or it would log in everywhere at once.
    const hasChanged = checkedAt ? watch.basis !== basis : !(Date.parse(lastOperation?.endedAt ?? "") < startedAt);
    const turn = nextTurn(record.name, Math.max(checkedAt, startedAt), this.terms.everyMs);
    const wasClockSetBack = turn > Date.now() + 2 * this.terms.everyMs && checkedAt > Date.now();
    if (turn > Date.now() && !hasChanged && !wasClockSetBack) return turn;
    return (await context.records.leases.get(record.name)) ? Date.now() + WHILE_BUSY_MS : 0;
  }

  async run(record: ClusterRecord, signal: AbortSignal): Promise<void> {
    const { context } = this;
    await sendEvents(context, record);
    const { basis } = await standingOf(context, record);
    const outcome = await this.checkInTime(record, signal);
    if (signal.aborted || !(await storeCheck(context, record.name, basis, outcome))) return;
    // Settings that cannot be read are among the check's problems already.
    const accessRefs = await accessRefsOf(context, record).catch(() => []);
    const done = { checkedAt: outcome.startedAt, basis, accessRefs, specDigest: sha256(record.specRef) };
    await updateWatch(context, record, (watch) => {
      const { openProblems, events } = problemChanges(watch.openProblems, outcome);
      return { ...done, openProblems, unsentEvents: [...watch.unsentEvents, ...events] };
    });
    await sendEvents(context, record);
    if (!signal.aborted) await this.terms.afterwards?.(record, outcome);
  }

  /** The calls of a check that is given up cannot be cancelled, but it logs in to no further host. */
  private async checkInTime(record: ClusterRecord, signal: AbortSignal): Promise<Outcome> {
    const { everyMs, limitMs = Math.min(Math.max(everyMs, SHORTEST_LIMIT_MS), LONGEST_LIMIT_MS) } = this.terms;
    const startedAt = new Date().toISOString();
    const givingUp = new AbortController();
    const gate = await LoginGate.forServer(this.context, record, givingUp.signal);
    const overdue = asError({
      code: "CHECK_TIMED_OUT",
      message: `the check did not end within ${spellDuration(limitMs / 1000)}`,
      next: `run \`slipway status --cluster ${record.name}\`, and read the logs of the pool's services`,
    });
    let timer: NodeJS.Timeout | undefined;
    const givenUp = new Promise<Outcome>((resolve) => {
      const giveUp = (): void => resolve({ startedAt, problems: [overdue] });
      timer = setTimeout(giveUp, signal.aborted ? 0 : limitMs).unref();
      signal.addEventListener("abort", giveUp);
    });
    try {
      return await Promise.race([checkCluster(this.context, record.name, gate), givenUp]);
    } finally {
      clearTimeout(timer);
      givingUp.abort(failed(overdue));
    }
  }
}
