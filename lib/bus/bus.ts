import {
  connect,
  type JetStreamClient,
  type JetStreamManager,
  type KV,
  type NatsConnection,
  NatsError,
  nanos,
  RetentionPolicy,
  type StreamConfig,
} from "nats";
import type { Settings } from "../config/settings.js";
import { failed, messageOf } from "../errors/slipway-error.js";

export const COMMAND_STREAM = "SLIPWAY_COMMANDS";
export const RESULT_STREAM = "SLIPWAY_RESULTS";
export const JOURNAL_STREAM = "SLIPWAY_JOURNAL";
export const AUDIT_STREAM = "SLIPWAY_AUDIT";
export const SET_ASIDE_STREAM = "SLIPWAY_SET_ASIDE";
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

export interface Bus {
  connection: NatsConnection;
  jetStream: JetStreamClient;
  manager: JetStreamManager;
  buckets: Record<BucketName, KV>;
}

async function ensureStream(manager: JetStreamManager, config: Partial<StreamConfig>): Promise<void> {
  // An existing stream is left as it is, so that an operator's own limits stay.
  await manager.streams.info(config.name ?? "").catch(() => manager.streams.add(config));
}

/** Connects, and makes the streams and buckets that are missing. */
export async function connectBus(settings: Settings, name: string): Promise<Bus> {
  const servers = settings.natsUrl.split(",");
  const token = settings.natsToken || undefined;
  const connection = await connect({ servers, token, name, maxReconnectAttempts: -1, reconnectTimeWait: 500 }).catch(
    (error: unknown) => {
      throw failed({
        code: "NATS_UNREACHABLE",
        message: `cannot connect to NATS: ${messageOf(error)}`,
        next: "check SLIPWAY_NATS_URL and SLIPWAY_NATS_TOKEN, and that nats-server is running",
      });
    },
  );
  try {
    const replicas = settings.natsReplicas;
    const jetStream = connection.jetstream({ timeout: 10_000 });
    const manager = await connection.jetstreamManager({ timeout: 10_000 });
    await Promise.all(streams.map((config) => ensureStream(manager, { ...config, num_replicas: replicas })));
    // Direct reads may come from a replica that lags, which would defeat compare-and-set.
    const bucket = (bucketName: BucketName, ttl?: number, client = jetStream): Promise<KV> =>
      client.views.kv(bucketId(bucketName), { replicas, ttl, allow_direct: false });
    const [secrets, records, leases] = await Promise.all([
      bucket("secrets"),
      bucket("records"),
      // A renewal that a dying server swallowed must leave time for another.
      bucket("leases", LEASE_TTL_MS, connection.jetstream({ timeout: LEASE_TTL_MS / 3 })),
    ]);
    return { connection, jetStream, manager, buckets: { secrets, records, leases } };
  } catch (error) {
    await connection.close();
    throw failed({
      code: "JETSTREAM_UNAVAILABLE",
      message: `cannot set up JetStream: ${messageOf(error)}`,
      next: "start nats-server with JetStream on (-js), and with as many servers as SLIPWAY_NATS_REPLICAS",
    });
  }
}

/** 0 keeps events for good. */
export async function setAuditRetention({ manager }: Bus, days: number): Promise<void> {
  const limits = { max_age: nanos(days * DAY_MS), duplicate_window: nanos(DAY_MS) };
  await manager.streams.update(AUDIT_STREAM, limits);
}

/** Someone else wrote first. */
export function isConflict(error: unknown): boolean {
  return error instanceof NatsError && error.api_error?.err_code === WRONG_LAST_SEQUENCE;
}
