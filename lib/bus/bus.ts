import { setTimeout as delay } from "node:timers/promises";
import {
  AckPolicy,
  type JetStreamClient,
  type JetStreamManager,
  type KV,
  type KvEntry,
  type NatsConnection,
  NatsError,
  nanos,
  RetentionPolicy,
  type StreamConfig,
} from "nats";
import type { Settings } from "../config/settings.js";
import type { WorkerService } from "../contracts/phases.js";
import { failed, messageOf, SlipwayError } from "../errors.js";
import { connectNats } from "./connect-nats.js";
import { commandSubject, consumerName } from "./subjects.js";

export const COMMAND_STREAM = "SLIPWAY_COMMANDS";
export const RESULT_STREAM = "SLIPWAY_RESULTS";
export const JOURNAL_STREAM = "SLIPWAY_JOURNAL";
export const AUDIT_STREAM = "SLIPWAY_AUDIT";
export const SET_ASIDE_STREAM = "SLIPWAY_SET_ASIDE";
export const ACK_WAIT_MS = 15_000;
export const LEASE_TTL_MS = 20_000;

const DAY_MS = 86_400_000;
const WRONG_LAST_SEQUENCE = 10071;

const streams: Partial<StreamConfig>[] = [
  { name: COMMAND_STREAM, subjects: ["slipway.cmd.>"], retention: RetentionPolicy.Workqueue, max_age: nanos(DAY_MS) },
  { name: RESULT_STREAM, subjects: ["slipway.result.>"], max_age: nanos(DAY_MS) },
  { name: JOURNAL_STREAM, subjects: ["slipway.journal.>"] },
  // An orchestrator that wakes from a long pause may publish an event that its successor already has.
  { name: AUDIT_STREAM, subjects: ["slipway.audit.>"], duplicate_window: nanos(DAY_MS) },
  { name: SET_ASIDE_STREAM, subjects: ["slipway.aside.>"], max_msgs: 1_000 },
];

export type BucketName = "secrets" | "records" | "leases";

export const bucketId = (name: BucketName): string => `slipway-${name}`;

export interface Bucket {
  get(key: string): Promise<Pick<KvEntry, "operation" | "value" | "revision"> | null>;
  put(key: string, value: Uint8Array, options?: { previousSeq: number }): Promise<number>;
  create(key: string, value: Uint8Array): Promise<number>;
  delete(key: string, options?: { previousSeq: number }): Promise<void>;
}

export interface Bus {
  /** Carries the messages that are not stored. Closing it also closes `storeConnection`. */
  connection: NatsConnection;
  /** Reaches JetStream. It is the same as `connection`, unless agents are kept in a NATS account of their own. */
  storeConnection: NatsConnection;
  jetStream: JetStreamClient;
  manager: JetStreamManager;
  buckets: Record<BucketName, Bucket>;
  /** Creates the durable consumer of a service's commands, unless it exists. */
  ensureConsumer(service: WorkerService, pool: string): Promise<unknown>;
  /** This is called for each audit event that is stored through this bus. */
  onAudit?(): void;
}

async function ensureStream(manager: JetStreamManager, config: Partial<StreamConfig>): Promise<void> {
  // An existing stream is left as it is, so that an operator's own limits stay.
  await manager.streams.info(config.name ?? "").catch(() => manager.streams.add(config));
}

/** Connects, and makes the streams and buckets that are missing. */
export async function connectBus(settings: Settings, name: string): Promise<Bus> {
  const connection = await connectNats(settings, name);
  try {
    const { natsStoreUser: natsUser } = settings;
    const storeConnection = natsUser ? await connectNats({ ...settings, natsUser }, name) : connection;
    void connection.closed().then(() => storeConnection.close());
    const replicas = settings.natsReplicas;
    const jetStream = storeConnection.jetstream({ timeout: 10_000 });
    const manager = await storeConnection.jetstreamManager({ timeout: 10_000 });
    await Promise.all(streams.map((config) => ensureStream(manager, { ...config, num_replicas: replicas })));
    // Direct reads may come from a replica that lags, which would defeat compare-and-set.
    const bucket = (bucketName: BucketName, ttl?: number, client = jetStream): Promise<KV> =>
      client.views.kv(bucketId(bucketName), { replicas, ttl, allow_direct: false }).then(withSettledWrites);
    const [secrets, records, leases] = await Promise.all([
      bucket("secrets"),
      bucket("records"),
      // The short timeout leaves time to repeat a lease renewal that a failing server never answered.
      bucket("leases", LEASE_TTL_MS, storeConnection.jetstream({ timeout: LEASE_TTL_MS / 3 })),
    ]);
    const ensureConsumer: Bus["ensureConsumer"] = (service, pool) =>
      manager.consumers.add(COMMAND_STREAM, {
        durable_name: consumerName(service, pool),
        filter_subject: commandSubject(service, pool, "*"),
        ack_policy: AckPolicy.Explicit,
        ack_wait: nanos(ACK_WAIT_MS),
        max_ack_pending: -1,
      });
    return { connection, storeConnection, jetStream, manager, ensureConsumer, buckets: { secrets, records, leases } };
  } catch (error) {
    await connection.close();
    if (error instanceof SlipwayError) throw error;
    throw failed({
      code: "JETSTREAM_UNAVAILABLE",
      message: `cannot set up JetStream: ${messageOf(error)}`,
      next: "start nats-server with JetStream on (-js), and with as many servers as SLIPWAY_NATS_REPLICAS; if they all run, restart them one by one",
    }).causedBy(error);
  }
}

/** A retention of 0 days keeps events forever. */
export async function setAuditRetention({ manager }: Bus, days: number): Promise<void> {
  const limits = { max_age: nanos(days * DAY_MS), duplicate_window: nanos(DAY_MS) };
  await manager.streams.update(AUDIT_STREAM, limits);
}

/** A compare-and-set conflict that another service has reported. */
export class Conflict extends Error {}

/** Whether a conditional write failed because another writer came first. */
export function isConflict(error: unknown): boolean {
  return error instanceof Conflict || (error instanceof NatsError && error.api_error?.err_code === WRONG_LAST_SEQUENCE);
}

export async function unlessConflict<T>(write: Promise<T>): Promise<T | undefined> {
  try {
    return await write;
  } catch (error) {
    if (isConflict(error)) return undefined;
    throw error;
  }
}

/** Lists keys from the stream's state. The client's listing uses a consumer, which may be placed on a dead server. */
export async function bucketKeys({ manager }: Bus, bucket: BucketName, pattern: string): Promise<string[]> {
  const prefix = `$KV.${bucketId(bucket)}.`;
  const { state } = await manager.streams.info(`KV_${bucketId(bucket)}`, { subjects_filter: prefix + pattern });
  return Object.keys(state.subjects ?? {}).map((subject) => subject.slice(prefix.length));
}

/** Another write to the subject is still being replicated, so the condition of this one cannot be judged yet. */
const OTHER_WRITE_IN_FLIGHT = 10164;
/** An earlier attempt to store this same message is still being replicated. */
const SAME_MESSAGE_IN_FLIGHT = 10158;
const SETTLES_WITHIN_MS = 5_000;
const LONGEST_PAUSE_MS = 100;

/**
 * Whether a cluster of nats-server 2.11 or newer has deferred a write. The outcome is still open: the write in flight
 * may be lost with its leader, so only another attempt tells a lost race from a success.
 */
export function isWriteDeferred(error: unknown): boolean {
  const code = error instanceof NatsError ? error.api_error?.err_code : undefined;
  return code === OTHER_WRITE_IN_FLIGHT || code === SAME_MESSAGE_IN_FLIGHT;
}

async function untilSettled<T>(write: () => Promise<T>): Promise<T> {
  const giveUpAt = performance.now() + SETTLES_WITHIN_MS;
  for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    try {
      return await write();
    } catch (error) {
      if (!isWriteDeferred(error) || performance.now() > giveUpAt) throw error;
    }
    // The pause is random, so that the losers of one race do not collide again.
    await delay(pauseMs * Math.random());
  }
}

/** Makes a bucket's conditional writes end as on a single server: in success, or in a wrong last sequence. */
function withSettledWrites(bucket: KV): KV {
  const writes: Pick<KV, "put" | "delete"> = {
    // The client's `create` and `update` go through `put`.
    put: (key, value, options) => untilSettled(() => bucket.put(key, value, options)),
    delete: (key, options) => untilSettled(() => bucket.delete(key, options)),
  };
  return Object.assign(Object.create(bucket), writes);
}
