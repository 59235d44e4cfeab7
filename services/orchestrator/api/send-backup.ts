import { randomBytes } from "node:crypto";
import { Bucket } from "../../../lib/backup/bucket.js";
import { leftOutWarnings, pathsLeftOut } from "../../../lib/backup/master-files.js";
import { deleteBackup, storeBackup } from "../../../lib/backup/store-backup.js";
import { expiredBackups, keyOf, listBackupsOf } from "../../../lib/backup/stored-backups.js";
import { takeBackup } from "../../../lib/backup/take-backup.js";
import { publishAudit } from "../../../lib/bus/audit.js";
import { parseS3Url } from "../../../lib/cluster/backup-place.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { badInput, failed, refused, required, SlipwayError, toFailure } from "../../../lib/errors.js";
import { type Secrets, scrub, scrubProblems, secretsOf } from "../../../lib/secrets/scrub.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { unlessAborted } from "../../../lib/waiting.js";
import { notPrunedWarning, placeOf, readBackupRecord } from "../backups/backup-record.js";
import { clusterReplaced } from "../cluster/check-target.js";
import { installationOf } from "../cluster/read-target.js";
import { findBackupSource } from "./backup-calls.js";
import { LoginGate } from "./fleet/login-gate.js";
import { briefProblem } from "./fleet/stored-checks.js";

/** Names the lease under which a cluster's backup is sent, by its schedule or by a call. */
export const BACKUP_WORK = "backup";

const LIMIT_HOURS = 6;
const UPLOADS_REMEMBERED = 100;
const PROBLEMS_REMEMBERED = 5;
const DELETIONS_AUDITED = 200;

/** A cluster's recorded spec.backups, and its bucket. */
export interface RecordedPlace {
  spec: v1.ClusterSpec;
  settings: v1.BackupSettings;
  bucket: Bucket;
  folder: string;
}

export async function recordedPlaceOf(
  { vault }: ServiceContext,
  record: v1.ClusterRecord,
  signal?: AbortSignal,
): Promise<RecordedPlace | undefined> {
  const spec = await vault.get(clusterSpecCodec, record.specRef);
  const settings = spec.backups;
  if (!settings) return undefined;
  const { bucket, key: folder } = required(parseS3Url(settings.to), "the bucket of spec.backups");
  return { spec, settings, folder, bucket: new Bucket(settings, bucket, signal) };
}

export const noRecordedPlace = (cluster: string): SlipwayError =>
  badInput({
    code: "NO_BACKUP_PLACE",
    message: `the cluster ${cluster} has no spec.backups on record`,
    next: "apply a Clusterfile that has it, or name the place yourself: a file, or s3://… with --endpoint; `backup` then also needs a choice of encryption",
  });

/** One attempt at an off-site backup. The caller holds the lease BACKUP_WORK, so nothing else writes the record. */
class Attempt {
  private readonly secrets: Secrets;

  constructor(
    private readonly context: ServiceContext,
    private readonly record: v1.ClusterRecord,
    private readonly place: RecordedPlace,
    private stored: v1.BackupRecord,
    private readonly signal: AbortSignal,
  ) {
    this.secrets = secretsOf(place.spec);
  }

  /** `stopped` tells a caller who has left, or a server that stops, from a failure of the backup. */
  async run(caller: string, stopped: AbortSignal): Promise<v1.SendBackupResponse> {
    const { name: cluster, pool } = this.record;
    const [startedAt, { since, attempts }] = [new Date().toISOString(), this.stored];
    // The attempt is counted first, so that one which kills the server is not repeated at once.
    await this.save({ since: since || startedAt, lastAttemptAt: startedAt, attempts: attempts + 1 });
    const { backup, manifest } = await this.store().catch(async (error: unknown) => {
      if (stopped.aborted)
        throw failed({ code: "INTERRUPTED", message: "the backup was stopped", next: "take another" });
      const problems = this.problemsOf(error);
      await this.save({ failure: problems, lastAttemptAt: new Date().toISOString() });
      await publishAudit(this.context.bus, "backup-failed", { cluster, pool, caller, problems, outcome: "failed" });
      // A transient kind would make a client believe that it has lost the server.
      const isRefusal = error instanceof SlipwayError && error.kind !== "FAILURE_KIND_TRANSIENT";
      throw new SlipwayError(isRefusal ? error.kind : "FAILURE_KIND_FAILED", problems);
    });
    const uploads = this.stored.uploads.filter(({ key }) => key !== keyOf(backup));
    await this.save({ lastGood: backup, attempts: 0, failure: [], uploads });
    const audit = { cluster, pool, caller, outcome: "succeeded" };
    await publishAudit(this.context.bus, "backup-sent", { ...audit, target: scrub(backup.url, this.secrets) });

    const { deleted, errors } = await this.prune(backup);
    const notPruned = stopped.aborted
      ? this.stored.notPruned
      : errors.slice(0, 1).flatMap((error) => this.problemsOf(error));
    await this.save({ notPruned });
    const changes = deleted
      .slice(0, DELETIONS_AUDITED)
      .map((url) => ({ action: "delete-backup", host: "", detail: scrub(url, this.secrets) }));
    if (changes.length > 0) await publishAudit(this.context.bus, "backups-pruned", { ...audit, changes });
    const leftOut = leftOutWarnings(manifest.controlPlane ? pathsLeftOut(manifest.controlPlane) : []);
    return { backup, deleted, warnings: [...scrubProblems(leftOut, this.secrets), ...notPruned.map(notPrunedWarning)] };
  }

  private async store(): ReturnType<typeof storeBackup> {
    const { context, record, signal } = this;
    const { spec, settings, bucket, folder } = this.place;
    // Earlier attempts' parts are freed first, since they may be what has filled the bucket. `prune` reports a failure.
    await this.abortUploads().catch(() => undefined);
    // Attempts recur unattended, so they must not lock an account by repeating a password that it has refused.
    const { logIn: loginGate } = await LoginGate.forServer(context, record, signal);
    const source = await unlessAborted(findBackupSource({ ...context, loginGate }, spec, settings), signal);
    const { clusterId, live, gateways } = source;
    if (record.clusterId && clusterId !== record.clusterId)
      throw refused(clusterReplaced(record.name, gateways[0]?.address ?? ""));
    // A reinstall on the same machines has the same id, and its empty backups must not replace the earlier ones.
    const seriesBasis = digestOf([await installationOf(context), clusterId, live.installedAt]);
    if (seriesBasis !== this.stored.seriesBasis)
      await this.save({ seriesBasis, series: randomBytes(4).toString("hex") });
    return storeBackup(bucket, {
      ...{ folder, cluster: record.name, clusterId, series: this.stored.series, signal },
      content: takeBackup(context, record.pool, source),
      encryption: { recipients: settings.recipients },
      onUploadBegun: (upload) => this.save({ uploads: [...this.stored.uploads, upload].slice(-UPLOADS_REMEMBERED) }),
    });
  }

  private async abortUploads(): Promise<void> {
    for (const upload of this.stored.uploads) {
      await this.place.bucket.abortUpload(upload);
      await this.save({ uploads: this.stored.uploads.filter((each) => each !== upload) });
    }
  }

  private async prune(latest: v1.StoredBackup): Promise<{ deleted: string[]; errors: unknown[] }> {
    const { settings, bucket, folder } = this.place;
    const [deleted, errors]: [string[], unknown[]] = [[], []];
    const deleteExpired = async (): Promise<void> => {
      const expired = expiredBackups(await listBackupsOf(bucket, folder, latest.cluster), latest, settings);
      for (const backup of expired.toReversed()) {
        await deleteBackup(bucket, keyOf(backup));
        deleted.push(backup.url);
      }
    };
    await deleteExpired().catch((error: unknown) => errors.push(error));
    await this.abortUploads().catch((error: unknown) => errors.push(error));
    return { deleted, errors };
  }

  private problemsOf(error: unknown): v1.Problem[] {
    const overdue = failed({
      code: "DEADLINE_EXCEEDED",
      message: `the backup did not end within ${LIMIT_HOURS} hours`,
      next: "check the links to the cluster and to the bucket",
    });
    const hide = (text: string): string => scrub(text, this.secrets);
    const { problems } = toFailure(this.signal.aborted ? overdue : error, {
      place: { cluster: this.record.name },
      hide,
    });
    return scrubProblems(problems.slice(0, PROBLEMS_REMEMBERED), this.secrets).map(briefProblem);
  }

  private async save(fields: Partial<v1.BackupRecord>): Promise<void> {
    this.stored = { ...this.stored, ...fields };
    await this.context.records.backups.put(this.record.name, this.stored);
  }
}

/**
 * Sends a backup to the recorded place, and then applies the retention rule. It is no operation: it changes nothing in
 * the cluster, so it must neither keep an operation waiting nor supersede one that could still be resumed.
 */
export async function sendBackup(
  context: ServiceContext,
  record: v1.ClusterRecord,
  { caller, signal: stopped }: { caller: string; signal: AbortSignal },
): Promise<v1.SendBackupResponse> {
  const ending = new AbortController();
  const timer = setTimeout(() => ending.abort(), LIMIT_HOURS * 3_600_000).unref();
  try {
    const signal = AbortSignal.any([stopped, ending.signal]);
    const place = await recordedPlaceOf(context, record, signal);
    if (!place) throw noRecordedPlace(record.name);
    const stored = await readBackupRecord(context, record, placeOf(place.settings));
    return await new Attempt(context, record, place, stored, signal).run(caller, stopped);
  } finally {
    clearTimeout(timer);
  }
}
