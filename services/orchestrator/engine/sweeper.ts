import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { eraseOldStagedBackups } from "../../../lib/backup/staged-backup.js";
import { bucketId, bucketKeys, LEASE_TTL_MS } from "../../../lib/bus/bus.js";
import { secretsInUse } from "../../../lib/bus/secrets-in-use.js";
import {
  COMPACTION_BYTES,
  compactSecrets,
  eraseSecrets,
  isCompactionDue,
  referenceOfKey,
  SECRETS_STREAM,
} from "../../../lib/bus/vault.js";
import { leaseCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterService } from "../../../lib/contracts/types.js";
import { sha256 } from "../../../lib/digest.js";
import { logAsWarning } from "../../../lib/errors.js";
import { freeBytes } from "../../../lib/files.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { pruneOperations } from "./prune-operations.js";

const LOOK_EVERY_MS = 2_000;
/** A large state takes long to sweep, so a server rests this many times as long as it worked. */
const REST_FACTOR = 20;
const HOUR_MS = 3_600_000;
/** Every look at a cluster stores its logins again, which is not worth a sweep each time. */
const AFTER_A_LOOK_MS = 60_000;
const CALLER_WAITS_MS = 10_000;
const LAST_SWEEP_KEY = "sweep.last";
/** The callers of these methods expect the secrets to be gone when the call returns. */
const ERASING_CALLS: ReadonlySet<string> = new Set<keyof ClusterService>(["forgetCluster", "setLogin"]);

/** The state at the start of the last sweep that finished, by any orchestrator. */
interface LastSweep {
  time: number;
  recordsPosition: number;
  secretsPosition: number;
  retention: string;
}

type Method = (...args: unknown[]) => unknown;

const isStream = (answer: unknown): answer is AsyncIterable<unknown> =>
  typeof answer === "object" && answer !== null && Symbol.asyncIterator in answer;

async function* thenEnding(stream: AsyncIterable<unknown>, end: () => Promise<void>): AsyncGenerator<unknown> {
  try {
    yield* stream;
  } finally {
    void end();
  }
}

/**
 * Prunes old operations, and erases the stored secrets that nothing refers to.
 *
 * A value is stored a while before a record or a journal refers to it. So a sweep notes what is unused, waits for the
 * work that is under way to end, and erases only what is still unused and has not been written again. That needs no
 * lock, and any number of orchestrators may sweep at once.
 */
export class Sweeper {
  private readonly work: WorkUnderWay;
  private readonly stopping = new AbortController();
  private background: Promise<void> = Promise.resolve();
  private waitedMs = 0;

  /** `isShared` says that other orchestrators may use the same NATS. */
  constructor(
    private readonly context: ServiceContext,
    private readonly isShared: boolean,
  ) {
    this.work = new WorkUnderWay(context, isShared);
  }

  /** Wraps a service, so that a sweep waits for its calls. */
  tracking<Service extends object>(service: Service): Service {
    const tracked = (name: string, method: Method): Method => {
      return async (...args: unknown[]): Promise<unknown> => {
        const end = await this.work.beginCall();
        let answer: unknown;
        try {
          answer = await method.apply(service, args);
        } finally {
          if (!isStream(answer)) await end();
        }
        if (ERASING_CALLS.has(name))
          await Promise.race([this.logged(this.sweep()), delay(CALLER_WAITS_MS, undefined, { ref: false })]);
        return isStream(answer) ? thenEnding(answer, end) : answer;
      };
    };
    // The server awaits every answer, so a stream may come inside a promise.
    return new Proxy(service, { get: (target, name) => tracked(String(name), Reflect.get(target, name) as Method) });
  }

  /** Sweeps whenever that is due, until `close`. */
  keepSweeping(): void {
    const { signal } = this.stopping;
    const loop = async (): Promise<void> => {
      for (let restMs = LOOK_EVERY_MS; await delay(restMs, true, { signal, ref: false }).catch(() => false); ) {
        const startedAt = performance.now() - this.waitedMs;
        const succeeded = await this.logged(this.sweepIfDue(AFTER_A_LOOK_MS, true));
        const workedMs = performance.now() - this.waitedMs - startedAt;
        restMs = succeeded ? Math.min(Math.max(LOOK_EVERY_MS, workedMs * REST_FACTOR), HOUR_MS) : AFTER_A_LOOK_MS;
      }
    };
    this.background = loop();
  }

  /** Call this once the API has closed. A process with a NATS of its own leaves nothing for a later one to sweep. */
  async close(): Promise<void> {
    this.stopping.abort();
    if (this.isShared) return;
    await this.background;
    this.work.abandonCalls();
    await this.logged(this.sweepIfDue(0, false));
  }

  /** Returns false, and erases no secret, if work is under way and `mayWait` is not set. */
  async sweep(mayWait = false): Promise<boolean> {
    const { bus, keyring } = this.context;
    const start = await this.stateNow();
    await this.pruneRecords();
    const keys = await bucketKeys(bus, "secrets", ">");
    const unusedAmong = async (all: string[]): Promise<string[]> => {
      const inUse = all.length > 0 ? await secretsInUse(bus, keyring) : new Set();
      return all.filter((key) => !inUse.has(referenceOfKey(key)));
    };
    const candidates = await unusedAmong(keys.filter(referenceOfKey));
    if (candidates.length > 0 && !(await this.outlastWork(mayWait))) return false;
    await eraseSecrets(bus, await unusedAmong(candidates), start.secretsPosition);
    if (await isCompactionDue(bus)) {
      if (!(await this.hasRoomToCompact())) return true;
      await compactSecrets(bus);
    }
    await bus.buckets.records.put(LAST_SWEEP_KEY, Buffer.from(JSON.stringify(start)));
    return true;
  }

  private async sweepIfDue(afterALookMs: number, mayWait: boolean): Promise<void> {
    const [entry, now] = await Promise.all([this.context.bus.buckets.records.get(LAST_SWEEP_KEY), this.stateNow()]);
    const last: LastSweep | undefined = entry ? JSON.parse(Buffer.from(entry.value).toString()) : undefined;
    // The note of the last sweep is itself one write to the records.
    const isCurrent =
      last?.retention === now.retention &&
      now.recordsPosition === last.recordsPosition + 1 &&
      Math.abs(now.time - last.time) < (now.secretsPosition === last.secretsPosition ? HOUR_MS : afterALookMs);
    if (!isCurrent) await this.sweep(mayWait);
  }

  private async stateNow(): Promise<LastSweep> {
    const { bus, settings } = this.context;
    const positionOf = async (stream: string): Promise<number> =>
      (await bus.manager.streams.info(stream)).state.last_seq;
    return {
      time: Date.now(),
      recordsPosition: await positionOf(`KV_${bucketId("records")}`),
      secretsPosition: await positionOf(SECRETS_STREAM),
      retention: `${settings.operationRetentionDays} days, ${settings.operationsKept} kept`,
    };
  }

  private async pruneRecords(): Promise<void> {
    const { keptReferences, clusters, checks, watches, backups } = this.context.records;
    for (const ofClusters of [checks, watches, backups])
      for (const name of await ofClusters.names()) if (!(await clusters.get(name))) await ofClusters.erase(name);
    await this.releaseReplacedLogins();
    await eraseOldStagedBackups(this.context);
    await pruneOperations(this.context);
    for (const { reference, expiresAt } of await keptReferences.list())
      if (Date.parse(expiresAt) < Date.now()) await keptReferences.erase(reference);
  }

  /** The logins that a server keeps for its checks must go with the settings that they came from. */
  private async releaseReplacedLogins(): Promise<void> {
    const { clusters, watches } = this.context.records;
    for (const name of await watches.names()) {
      const { record: watch, revision } = await watches.revisionOf(name);
      if (watch?.accessRefs.length && watch.specDigest !== sha256((await clusters.get(name))?.specRef ?? ""))
        await watches.replace(name, revision, { ...watch, accessRefs: [] });
    }
  }

  /** Waits for the work that is under way now, but not for any that begins meanwhile. */
  private async outlastWork(mayWait: boolean): Promise<boolean> {
    let awaited = [...(await this.work.list())];
    while (awaited.length > 0) {
      const startedAt = performance.now();
      if (!mayWait || !(await delay(LOOK_EVERY_MS / 4, true, { signal: this.stopping.signal }).catch(() => false)))
        return false;
      const underWay = await this.work.list();
      awaited = awaited.filter((name) => underWay.has(name));
      this.waitedMs += performance.now() - startedAt;
    }
    return true;
  }

  /** A compaction must not fill the home's disk. Without room it stays due, and a later sweep does it. */
  private async hasRoomToCompact(): Promise<boolean> {
    const { bus, settings, log } = this.context;
    const folder = join(settings.home, "nats");
    if (this.isShared || !existsSync(folder)) return true;
    const neededBytes = 2 * COMPACTION_BYTES + (await bus.manager.streams.info(SECRETS_STREAM)).state.bytes;
    if (freeBytes(folder) > neededBytes) return true;
    log.warn({ folder, neededBytes }, "erased secrets stay in NATS's files, encrypted, until the disk has more room");
    return false;
  }

  private logged(sweeping: Promise<unknown>): Promise<boolean> {
    const logFailure = (error: unknown): boolean => {
      if (!this.context.bus.connection.isClosed())
        logAsWarning("cannot sweep unused secrets and old operations")(error);
      return false;
    };
    return sweeping.then(() => true, logFailure);
  }
}

/** A call such as `proxy` may never end. By this time it has read what it stored, and a change also holds a lease. */
const LONGEST_CALL_MS: number = 10 * 60_000;

/**
 * The work that may have stored a value to which nothing refers yet: API calls, and whatever holds a cluster's lease.
 * Orchestrators that share a NATS announce their calls there.
 */
class WorkUnderWay {
  private readonly calls = new Set<string>();

  constructor(
    private readonly context: ServiceContext,
    private readonly isShared: boolean,
  ) {}

  /** Returns the function that ends the call. */
  async beginCall(): Promise<() => Promise<void>> {
    const { records } = this.context;
    const id = randomUUID();
    const logFailure = logAsWarning("cannot announce a call to other orchestrators");
    const announce = async (): Promise<void> => {
      if (this.isShared) await records.calls.put(id, { operation: "", epoch: 0 }).catch(logFailure);
    };
    await announce();
    this.calls.add(id);
    const renewal = setInterval(announce, LEASE_TTL_MS / 5).unref();
    const end = async (): Promise<void> => {
      clearInterval(renewal);
      clearTimeout(limit);
      if (this.calls.delete(id) && this.isShared) await records.calls.delete(id).catch(logFailure);
    };
    const limit = setTimeout(end, LONGEST_CALL_MS).unref();
    return end;
  }

  /** Call this when the API has closed, since no caller waits for the calls any more. */
  abandonCalls(): void {
    this.calls.clear();
  }

  /** Returns a name for each piece of work, which stays the same until that work ends. */
  async list(): Promise<Set<string>> {
    const { bus } = this.context;
    const names = new Set(this.calls);
    for (const key of await bucketKeys(bus, "leases", ">")) {
      const entry = await bus.buckets.leases.get(key);
      if (entry?.operation === "PUT") names.add(`${key} ${leaseCodec.tryDecode(entry.value)?.operation}`);
    }
    return names;
  }
}
