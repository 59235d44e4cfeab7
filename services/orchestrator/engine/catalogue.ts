import type { HostOutcome, Operation, OperationState } from "../../../lib/contracts/types.js";
import { notFound, type SlipwayError } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { Journal } from "./journal/journal.js";
import { stepId } from "./journal/progress.js";
import { summarisePlan } from "./make-plan.js";

export const noSuchOperation = (id: string): SlipwayError =>
  notFound({ code: "OPERATION_NOT_FOUND", message: `there is no operation ${id}`, next: "see `slipway op list`" });

/** Finds and describes operations, and changes nothing. */
export class Catalogue {
  constructor(private readonly context: ServiceContext) {}

  async get(id: string): Promise<Operation> {
    return this.describe(await this.load(id));
  }

  async list(cluster: string): Promise<Operation[]> {
    const indexed = (await this.context.records.operations.list()).flatMap(({ operation }) => operation ?? []);
    const refresh = async (operation: Operation): Promise<Operation> =>
      operation.endedAt ? operation : { ...(await this.get(operation.id)), hosts: [], problems: [], plan: undefined };
    const found = await Promise.all(indexed.filter((each) => !cluster || each.cluster === cluster).map(refresh));
    return found.sort((a, b) => b.startedAt.localeCompare(a.startedAt));
  }

  /** The results have only their ids and clusters set. */
  async unfinished(): Promise<Operation[]> {
    return (await this.context.records.unfinished.list()).flatMap(({ operation }) => operation ?? []);
  }

  /** The journals of the cluster's operations that have not ended. There are none while somebody holds its lease. */
  async interrupted(cluster: string): Promise<Journal[]> {
    if (await this.context.records.leases.get(cluster)) return [];
    const listed = (await this.unfinished()).filter((operation) => operation.cluster === cluster);
    const journals = await Promise.all(listed.map(({ id }) => Journal.load(this.context, id)));
    return journals.flatMap((journal) => (journal && !journal.progress.ending ? [journal] : []));
  }

  async describe(journal: Journal): Promise<Operation> {
    if (journal.progress.ending) return describeOperation(journal, false);
    if ((await this.context.records.leases.get(journal.header.cluster))?.operation === journal.id) {
      return describeOperation(journal, true);
    }
    // The operation may have ended between the two reads.
    return describeOperation(await this.load(journal.id), false);
  }

  async load(id: string): Promise<Journal> {
    const journal = await Journal.load(this.context, id);
    if (journal) return journal;
    throw noSuchOperation(id);
  }
}

export function hostOutcomes({ plan, progress }: Journal): HostOutcome[] {
  const isDone = new Map<string, boolean>();
  for (const [index, { hosts }] of plan.stages.entries()) {
    for (const host of hosts) {
      isDone.set(host, (isDone.get(host) ?? true) && progress.succeeded.has(stepId(index, host, false)));
    }
  }
  // The failures are reversed, so that a host's first failure wins over a failure of its rollback.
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

/** Describes an operation without its hosts and its plan, as lists show it. */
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
