import type { StoredMsg } from "nats";
import { readAuditData } from "../../../lib/bus/audit.js";
import { AUDIT_STREAM, type Bus } from "../../../lib/bus/bus.js";
import { readStream } from "../../../lib/bus/read-stream.js";
import { auditSubject } from "../../../lib/bus/subjects.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput, logAsWarning } from "../../../lib/errors.js";
import { isClusterName } from "../../../lib/names.js";
import { type Secrets, scrub, scrubProblems } from "../../../lib/secrets/scrub.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { auditingRefusal, type Caller } from "../engine/caller.js";
import { noSuchOperation } from "../engine/catalogue.js";
import { isOperationId, watchOperation } from "../engine/journal/journal.js";
import type { Operations } from "../engine/operations.js";
import { prunedOperation } from "../engine/prune-operations.js";
import { workflowNamed } from "../workflows/index.js";
import { describeCaller } from "./access/describe-caller.js";
import { requireRole } from "./access/roles.js";
import { listAudit } from "./list-audit.js";
import { pageOf } from "./paging.js";

/** A journal may predate a secret's declaration, so its logs are scrubbed again. An unreadable record only warns. */
async function declaredNow({ records, vault }: ServiceContext, cluster: string): Promise<Secrets> {
  const record = await records.clusters.get(cluster);
  const spec =
    record &&
    (await vault
      .get(clusterSpecCodec, record.specRef)
      .catch(logAsWarning("cannot read the declared secrets", { cluster })));
  return { declared: spec?.secrets.map(({ value }) => value) ?? [], inferred: [] };
}

/** Without `resumesByItself`, an interrupted operation has no end to wait for. */
export function operationService(
  context: ServiceContext,
  operations: Operations,
  { asker, resumesByItself }: { asker: Caller; resumesByItself: boolean },
): v1.OperationService {
  const { bus, accessScope } = context;
  const caller = asker.name;
  const isVisible = ({ cluster, pool }: v1.Operation): boolean => accessScope.hasCluster(cluster, pool);
  const find = async (id: string): Promise<v1.Operation> => {
    const operation = await operations.catalogue.get(id);
    if (!isVisible(operation)) throw noSuchOperation(id);
    return operation;
  };
  // A mistyped id must be an error, and not look like an operation without events.
  const requireAudited = async (id: string): Promise<void> => {
    const pruned = await prunedOperation(bus, id);
    if (!pruned || !accessScope.hasCluster(pruned.cluster ?? "", pruned.pool)) await find(id);
  };
  return {
    getOperation: async ({ id }) => ({ operation: await find(id) }),

    async listOperations(request): Promise<v1.ListOperationsResponse> {
      const visible = (await operations.catalogue.list(request.cluster)).filter(isVisible);
      const { page, nextPageToken } = pageOf(visible, request, ({ startedAt, id }) => `${startedAt} ${id}`, "falling");
      return { operations: page, nextPageToken };
    },

    cancelOperation: async ({ id }) => ({ operation: await operations.cancel((await find(id)).id, caller) }),
    resumeOperation: async ({ id, deadlines }) => {
      const { cluster, pool, workflow } = await find(id);
      requireRole(asker, workflowNamed(workflow)?.role ?? "operate", `resume a ${workflow}`);
      const request = { cluster, pool, workflow: "resume", target: id, caller };
      return {
        operation: await auditingRefusal(bus, request, operations.resume(id, caller, deadlines, asker.callerKeys)),
      };
    },

    async *watchOperation({ id, afterSequence, noFollow }, signal): AsyncIterable<v1.WatchOperationResponse> {
      const { interrupted, cluster } = await find(id);
      const follows = !noFollow && (resumesByItself || !interrupted || operations.driver.dropped.has(id));
      const secrets = await declaredNow(context, cluster);
      for await (const update of watchOperation(bus, id, afterSequence, follows ? signal : undefined)) {
        const { event } = update;
        if (!event || secrets.declared.length === 0) yield update;
        else
          yield {
            event: { ...event, log: scrub(event.log, secrets), problems: scrubProblems(event.problems, secrets) },
          };
      }
    },

    async *readAudit(request, signal): AsyncIterable<v1.ReadAuditResponse> {
      if (request.operation) await requireAudited(request.operation);
      yield* readAudit(bus, asker, request, signal);
    },

    async listAudit(request): Promise<v1.ListAuditResponse> {
      if (request.operation) await requireAudited(request.operation);
      const filter = { ...request, afterPosition: 0, follow: false };
      return listAudit(bus, request, (messages) => readAudit(bus, asker, filter, undefined, messages));
    },

    getCaller: async () => describeCaller(asker),
  };
}

/** A limited caller sees its own calls outside operations, and every event of the clusters in its scope. */
function isEventVisible(
  { name, accessScope }: Caller,
  { caller, operation, cluster, pool }: Partial<v1.AuditData>,
): boolean {
  return (
    accessScope.isUnlimited ||
    (caller === name && !operation) ||
    Boolean(cluster && pool && accessScope.hasCluster(cluster, pool))
  );
}

/** `messages` replaces the reading of the stream from its start, for a call that reads in another order. */
export async function* readAudit(
  bus: Bus,
  asker: Caller,
  { cluster, operation, since, afterPosition, follow }: v1.ReadAuditRequest,
  signal: AbortSignal | undefined,
  messages?: AsyncIterable<StoredMsg>,
): AsyncGenerator<v1.ReadAuditResponse> {
  const sinceMs = since ? Date.parse(since) : 0;
  if (cluster && !isClusterName(cluster)) {
    throw badInput({ code: "INVALID_NAME", message: `${cluster} is not a cluster's name`, next: "correct it" });
  }
  if (operation && !isOperationId(operation)) {
    throw badInput({ code: "INVALID_NAME", message: `${operation} is not an operation's id`, next: "correct it" });
  }
  if (since && (Number.isNaN(sinceMs) || !/^\d{4}-\d\d-\d\d/.test(since))) {
    throw badInput({
      code: "INVALID_TIME",
      message: `${since} is not a time`,
      next: "write it as 2030-01-31T12:00:00Z",
    });
  }
  const subject = auditSubject(cluster || "*", operation || "*", "*");
  const options = { afterPosition, followUntil: follow ? signal : undefined };
  for await (const message of messages ?? readStream(bus, AUDIT_STREAM, subject, options)) {
    const data = readAuditData(message.data);
    // The event's own time is used, since a restored event was stored long after it happened.
    const time = data ? Date.parse(message.json<{ time: string }>().time) : 0;
    // Agents may publish on this one subject, and must not be able to forge other events through it.
    const isForged =
      message.subject.endsWith(".message-set-aside") &&
      data &&
      (data.cluster || data.caller || message.json<{ type: string }>().type !== "io.slipway.message-set-aside");
    if (data && !isForged && !(time < sinceMs) && isEventVisible(asker, data))
      yield { position: message.seq, event: message.string() };
  }
}
