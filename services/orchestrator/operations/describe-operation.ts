import type { HostOutcome, Operation, OperationState } from "../../../lib/contracts/types.js";
import type { Journal } from "../journal/journal.js";
import { stepId } from "../journal/progress.js";
import { summarisePlan } from "../plan/make-plan.js";

export function hostOutcomes({ plan, progress }: Journal): HostOutcome[] {
  const isDone = new Map<string, boolean>();
  for (const [index, { hosts }] of plan.stages.entries()) {
    for (const host of hosts) {
      isDone.set(host, (isDone.get(host) ?? true) && progress.succeeded.has(stepId(index, host, false)));
    }
  }
  // Reversed, so that a host's first failure wins over that of its rollback.
  const errors = new Map([...progress.failures.values()].reverse().map(({ host, problems }) => [host, problems[0]]));
  const stateOf = (address: string, done: boolean): OperationState => {
    if (errors.has(address)) return "OPERATION_STATE_FAILED";
    if (done) return "OPERATION_STATE_SUCCEEDED";
    return progress.ending ? "OPERATION_STATE_CANCELLED" : "OPERATION_STATE_RUNNING";
  };
  return [...isDone].map(([address, done]) => ({
    address,
    state: stateOf(address, done),
    error: errors.get(address),
    rolledBack: progress.rolledBack.has(address),
  }));
}

/** Without hosts and plan, as lists show it. */
export function briefOperation({ id, header, progress }: Journal): Operation {
  const { ending, request } = progress;
  return {
    id,
    cluster: header.cluster,
    pool: header.pool,
    workflow: header.workflow,
    state: ending?.state ?? "OPERATION_STATE_RUNNING",
    interrupted: false,
    caller: request.caller,
    startedAt: request.time,
    endedAt: ending?.time ?? "",
    hosts: [],
    problems: [],
    plan: undefined,
  };
}

export function describeOperation(journal: Journal, isHeld: boolean): Operation {
  const { progress, plan, header } = journal;
  return {
    ...briefOperation(journal),
    interrupted: !progress.ending && !isHeld,
    hosts: hostOutcomes(journal),
    problems: [...progress.problems, ...(progress.ending?.problems ?? [])],
    plan: summarisePlan(plan, header.planDigest),
  };
}
