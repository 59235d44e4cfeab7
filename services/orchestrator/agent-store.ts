import type { Msg, Subscription } from "nats";
import { isConflict } from "../../lib/bus/bus.js";
import { respond } from "../../lib/bus/connect-nats.js";
import { storeSubject } from "../../lib/bus/subjects.js";
import { NOT_PERMITTED } from "../../lib/config/access-scope.js";
import { leaseCodec, stagedBackupCodec, storeReplyCodec, storeRequestCodec } from "../../lib/contracts/codecs.js";
import type { StoreReply, StoreRequest } from "../../lib/contracts/types.js";
import { logAsWarning, refused, toFailure } from "../../lib/errors.js";
import { readable } from "../../lib/format-version.js";
import type { ServiceContext } from "../../lib/service/service-context.js";

const POOLS_REMEMBERED = 1_000;

const isWritable = (pool: string, { bucket, key }: StoreRequest): boolean =>
  bucket === "records" && [`host-key.${pool}.`, `node-name.${pool}.`].some((start) => key.startsWith(start));

/** Answers host agents' requests for stored entries. An agent gets the entries of its own pool only. */
export function serveAgentStore({ bus, records }: ServiceContext): Subscription {
  const poolsByOperation = new Map<string, string>();
  const poolOf = async (operation: string): Promise<string | undefined> => {
    const pool = poolsByOperation.get(operation) ?? (await records.operations.get(operation))?.operation?.pool;
    if (poolsByOperation.size > POOLS_REMEMBERED) poolsByOperation.clear();
    if (pool) poolsByOperation.set(operation, pool);
    return pool;
  };

  /** An entry of another pool is reported as absent. */
  const read = async (pool: string, request: StoreRequest): Promise<Partial<StoreReply>> => {
    const { bucket, key } = request;
    if (bucket !== "secrets" && bucket !== "records" && bucket !== "leases") return {};
    const entry = await bus.buckets[bucket].get(key);
    const isVisible = async (value: Uint8Array): Promise<boolean> => {
      if (bucket === "secrets") return key.startsWith(`${pool}.`);
      if (bucket === "leases") return (await poolOf(leaseCodec.decode(value).operation)) === pool;
      if (key.startsWith("staged-backup.")) return stagedBackupCodec.decode(value).pool === pool;
      return key.startsWith("image-holder.") || isWritable(pool, request);
    };
    if (!entry || !(await isVisible(entry.value))) return {};
    return { revision: entry.revision, value: entry.value, deleted: entry.operation !== "PUT" };
  };

  const perform = async (pool: string, request: StoreRequest): Promise<Partial<StoreReply>> => {
    const { action, key, value, previousRevision: previousSeq } = readable("a host agent's request", request);
    if (action === "get") return read(pool, request);
    if (action === "consumer") return bus.ensureConsumer("host-agent", pool).then(() => ({}));
    if (!isWritable(pool, request))
      throw refused({ code: NOT_PERMITTED, message: `an agent of the pool "${pool}" may not write this record` });
    const { records: bucket } = bus.buckets;
    const options = previousSeq === undefined ? undefined : { previousSeq };
    return { revision: await (action === "create" ? bucket.create(key, value) : bucket.put(key, value, options)) };
  };

  const answer = async (message: Msg): Promise<void> => {
    const [, , pool = ""] = message.subject.split(".");
    const reply = await perform(pool, storeRequestCodec.decode(message.data)).catch((error: unknown) =>
      isConflict(error) ? { conflict: true } : { failure: toFailure(error, { place: { subject: message.subject } }) },
    );
    respond(message, storeReplyCodec.encode(storeReplyCodec.create(reply)));
  };
  return bus.connection.subscribe(storeSubject("*"), {
    queue: "orchestrator",
    callback: (error, message) =>
      error ?? answer(message).catch(logAsWarning("cannot answer a host agent", { subject: message.subject })),
  });
}
