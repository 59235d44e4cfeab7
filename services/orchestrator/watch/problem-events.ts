import { randomUUID } from "node:crypto";
import { auditMessage } from "../../../lib/bus/audit.js";
import { publishInOrder } from "../../../lib/bus/publish.js";
import type { ClusterRecord, Problem, ProblemEvent } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Outcome } from "../api/fleet/check-cluster.js";
import { briefProblem, readWatch, updateWatch } from "../api/fleet/stored-checks.js";

/** This keeps a record within NATS's limit. Further problems are announced as these clear. */
const OPEN_AT_MOST = 200;

/** A host or a cluster may have several problems of these codes, whose messages name their subject before any colon. */
const NAMES_ITS_SUBJECT: ReadonlySet<string> = new Set([
  ...["DRIFT", "FILE_EDITED", "APP_FAILED", "UNIT_DISABLED", "NODE_PRESSURE", "KUBEADM_OBJECT_MISSING"],
]);

/** Other messages hold sizes, ages and the system's own words, which change while the problem stays. */
const identityOf = ({ code, host, severity, message }: Problem): string =>
  JSON.stringify([code, host, severity, NAMES_ITS_SUBJECT.has(code) ? message.split(":")[0] : ""]);

/** Compares a check with the problems that are open. A problem clears only if the check could have seen it. */
export function problemChanges(
  open: Problem[],
  { status, problems, startedAt: time }: Outcome,
): { openProblems: Problem[]; events: ProblemEvent[] } {
  const found = new Map(problems.map(briefProblem).map((each) => [identityOf(each), each]));
  const isPartial = !status || problems.some(({ code }) => code === "CHECK_FAILED");
  const isLoginProblem = ({ code, check }: Problem): boolean => code === "MEMBER_UNREACHABLE" || check === "login";
  const unseen = new Set(problems.filter(isLoginProblem).map(({ host }) => host));
  const stays = (each: Problem): boolean => isPartial || found.has(identityOf(each)) || unseen.has(each.host);
  const [kept, cleared] = [open.filter(stays), open.filter((each) => !stays(each))];
  for (const each of kept) found.delete(identityOf(each));
  const appeared = [...found.values()].slice(0, Math.max(0, OPEN_AT_MOST - kept.length));
  const eventOf = (problem: Problem): ProblemEvent => ({
    id: randomUUID(),
    time,
    cleared: cleared.includes(problem),
    problem,
  });
  return { openProblems: [...kept, ...appeared], events: [...cleared, ...appeared].map(eventOf) };
}

/** Events are stored with their ids before they are sent, so that a crash neither loses nor repeats one. */
export async function sendEvents(context: ServiceContext, record: ClusterRecord): Promise<void> {
  const watch = await readWatch(context, record);
  if (watch.unsentEvents.length === 0) return;
  const fields = { cluster: record.name, pool: record.pool, caller: context.instance };
  const messages = watch.unsentEvents.map(({ id, time, cleared, problem }) =>
    auditMessage(
      cleared ? "problem-cleared" : "problem-appeared",
      { ...fields, host: problem?.host, problems: problem && [problem] },
      { id, time },
    ),
  );
  await publishInOrder(context.bus, messages);
  const sent = new Set(messages.map(({ msgID }) => msgID));
  await updateWatch(context, record, ({ unsentEvents }) => ({
    unsentEvents: unsentEvents.filter(({ id }) => !sent.has(id)),
  }));
}
