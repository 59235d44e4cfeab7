import { ErrorCode, type NatsConnection } from "nats";
import { type Bucket, type BucketName, type Bus, Conflict, LEASE_TTL_MS } from "../../lib/bus/bus.js";
import { connectNats } from "../../lib/bus/connect-nats.js";
import { storeSubject } from "../../lib/bus/subjects.js";
import type { Settings } from "../../lib/config/settings.js";
import { storeReplyCodec, storeRequestCodec } from "../../lib/contracts/codecs.js";
import type { StoreReply, StoreRequest } from "../../lib/contracts/types.js";
import { codeOf, fromFailure, transient } from "../../lib/errors.js";
import { FORMAT_VERSION } from "../../lib/format-version.js";
import { waitFor } from "../../lib/waiting.js";

const ANSWER_TIMEOUT_MS = 5_000;

/** Returns the pool that a key belongs to, or "" for a key of no pool, which any of the agent's pools may ask for. */
const poolOf = (key: string, pools: string[]): string =>
  pools.find((pool) =>
    [`${pool}.`, `host-key.${pool}.`, `node-name.${pool}.`].some((start) => key.startsWith(start)),
  ) ?? "";

async function ask(connection: NatsConnection, pool: string, fields: Partial<StoreRequest>): Promise<StoreReply> {
  const request = storeRequestCodec.encode(storeRequestCodec.create({ ...fields, version: FORMAT_VERSION }));
  let isUnserved = true;
  const attempt = (): Promise<StoreReply | undefined> =>
    connection.request(storeSubject(pool), request, { timeout: ANSWER_TIMEOUT_MS }).then(
      ({ data }) => storeReplyCodec.decode(data),
      (error: unknown) => {
        if (connection.isClosed()) throw error;
        isUnserved &&= codeOf(error) === ErrorCode.NoResponders;
        return undefined;
      },
    );
  const reply = await waitFor(attempt, { timeoutMs: LEASE_TTL_MS });
  // With no orchestrator for that long, every lease has lapsed.
  if (!reply && isUnserved && fields.bucket === "leases") return storeReplyCodec.create();
  if (!reply)
    throw transient({
      code: "SERVICE_SILENT",
      message: "no orchestrator answers the host agent",
      next: "start an orchestrator",
    });
  if (reply.failure) throw fromFailure(reply.failure);
  if (reply.conflict) throw new Conflict();
  return reply;
}

function remoteBucket(connection: NatsConnection, pools: string[], bucket: BucketName): Bucket {
  const askIn = (pool: string, fields: Partial<StoreRequest>): Promise<StoreReply> =>
    ask(connection, pool, { ...fields, bucket });
  const write = async (fields: Partial<StoreRequest> & { key: string }): Promise<number> =>
    (await askIn(poolOf(fields.key, pools), fields)).revision;
  return {
    async get(key): ReturnType<Bucket["get"]> {
      const own = poolOf(key, pools);
      for (const pool of own ? [own] : pools) {
        const { revision, deleted, value } = await askIn(pool, { key, action: "get" });
        if (revision > 0) return { revision, value, operation: deleted ? "DEL" : "PUT" };
      }
      return null;
    },
    put: (key, value, options) => write({ key, value, action: "put", previousRevision: options?.previousSeq }),
    create: (key, value) => write({ key, value, action: "create" }),
    delete: () => Promise.reject(new TypeError("a host agent deletes no record")),
  };
}

/**
 * Connects a host agent that runs by itself, perhaps at a tenant's site. NATS can grant read access only to a whole
 * bucket, so the agent has none, and asks an orchestrator for each entry.
 */
export async function connectAgentBus(settings: Settings, name: string): Promise<Bus> {
  const connection = await connectNats(settings, name);
  const bucket = (bucketName: BucketName): Bucket => remoteBucket(connection, settings.pools, bucketName);
  const options = { timeout: 10_000, ...(settings.natsApiPrefix && { apiPrefix: settings.natsApiPrefix }) };
  return {
    connection,
    storeConnection: connection,
    ensureConsumer: (_service, pool) => ask(connection, pool, { action: "consumer" }),
    jetStream: connection.jetstream(options),
    manager: await connection.jetstreamManager({ ...options, checkAPI: false }),
    buckets: { secrets: bucket("secrets"), records: bucket("records"), leases: bucket("leases") },
  };
}
