// The calls on the bucket of a cluster's recorded spec.backups. No request can name another place or another key.
import { randomUUID } from "node:crypto";
import { keyOf, listBackupsOf, sortKeyOf } from "../../../lib/backup/stored-backups.js";
import { publishAudit } from "../../../lib/bus/audit.js";
import { LEASE_TTL_MS } from "../../../lib/bus/bus.js";
import { listBackupsResponseCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { failed, notFound, refused, SlipwayError } from "../../../lib/errors.js";
import { scrub, scrubProblems, secretsOf } from "../../../lib/secrets/scrub.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { waitFor } from "../../../lib/waiting.js";
import { placeOf, readBackupRecord } from "../backups/backup-record.js";
import { findRecord } from "../cluster/read-target.js";
import { auditingRefusal } from "../engine/caller.js";
import { ClusterLease } from "../engine/cluster-lease.js";
import { pageOf } from "./paging.js";
import { BACKUP_WORK, noRecordedPlace, type RecordedPlace, recordedPlaceOf, sendBackup } from "./send-backup.js";

const LISTING_LIMIT_MS = 60_000;

/** A transient kind would make a client believe that it has lost the server, and not the bucket. */
function shown(error: unknown, { spec }: RecordedPlace): unknown {
  if (!(error instanceof SlipwayError)) return error;
  return failed(...scrubProblems(error.problems, secretsOf(spec))).causedBy(error.cause);
}

function listedIn(place: RecordedPlace, cluster: string): Promise<v1.StoredBackup[]> {
  const listing = listBackupsOf(place.bucket.within(LISTING_LIMIT_MS), place.folder, cluster);
  return listing.catch((error: unknown) => Promise.reject(shown(error, place)));
}

async function leaseForRequest(
  context: ServiceContext,
  record: v1.ClusterRecord,
  { to, recipients }: v1.SendBackupRequest,
  signal: AbortSignal,
): Promise<ClusterLease> {
  const { settings } = (await recordedPlaceOf(context, record)) ?? {};
  if (!settings) throw noRecordedPlace(record.name);
  const asSet = (keys: string[]): string => [...new Set(keys)].sort().join();
  const hasOtherRecipients = recipients.length > 0 && asSet(recipients) !== asSet(settings.recipients);
  if (hasOtherRecipients || (to && to.replace(/\/$/, "") !== settings.to))
    throw refused({
      code: "OTHER_BACKUP_PLACE",
      message: `the server sends backups of ${record.name} only to the place and the recipients of its spec.backups`,
      next: "leave both out or, with the role administer, send it yourself: give --endpoint and a choice of encryption",
    });
  const take = (): Promise<ClusterLease | undefined> =>
    ClusterLease.take(context.records.workLeases(BACKUP_WORK), record.name, randomUUID());
  // The lease of a process that was killed expires within this time.
  const lease = await waitFor(take, { timeoutMs: LEASE_TTL_MS * 1.5, signal });
  if (lease) return lease;
  const message = `another backup of ${record.name} is being sent`;
  throw refused({ code: "BACKUP_UNDER_WAY", message, next: "wait for it, and see `slipway backup list`" });
}

export async function sendRequestedBackup(
  context: ServiceContext,
  request: v1.SendBackupRequest,
  { caller, signal = new AbortController().signal }: { caller: string; signal: AbortSignal | undefined },
): Promise<v1.SendBackupResponse> {
  const record = await findRecord(context, request.cluster);
  const fields = { cluster: record.name, pool: record.pool, caller, workflow: "send-backup" };
  const lease = await auditingRefusal(context.bus, fields, leaseForRequest(context, record, request, signal));
  const sending = sendBackup(context, record, { caller, signal: AbortSignal.any([signal, lease.lost]) });
  return sending.finally(() => lease.release());
}

export async function listBackups(
  context: ServiceContext,
  request: v1.ListBackupsRequest,
): Promise<v1.ListBackupsResponse> {
  const record = await findRecord(context, request.cluster);
  const place = await recordedPlaceOf(context, record);
  if (!place) return listBackupsResponseCodec.create();
  const { to, everySeconds, keep } = place.settings;
  const { series } = await readBackupRecord(context, record, placeOf(place.settings));
  const { page: backups, nextPageToken } = pageOf(await listedIn(place, record.name), request, sortKeyOf, "falling");
  return { backups, nextPageToken, to, everySeconds, keep, series };
}

export async function* downloadBackup(
  context: ServiceContext,
  { cluster, url }: v1.DownloadBackupRequest,
  { caller, signal }: { caller: string; signal: AbortSignal | undefined },
): AsyncGenerator<v1.DownloadBackupResponse> {
  const record = await findRecord(context, cluster);
  const { name, pool } = record;
  const place = await recordedPlaceOf(context, record, signal);
  if (!place) throw noRecordedPlace(name);
  // The recorded access key may open more of the bucket than this cluster's backups.
  const backup = (await listedIn(place, name)).find((each) => each.url === url);
  if (!backup) {
    const message = `that is not a backup of ${name} in the place of its spec.backups`;
    const next = "see `slipway backup list`, or reach another place yourself with --endpoint";
    throw notFound({ code: "BACKUP_NOT_FOUND", message, next });
  }
  const target = scrub(url, secretsOf(place.spec));
  await publishAudit(context.bus, "backup-read", { cluster: name, pool, caller, target });
  try {
    for await (const chunk of place.bucket.read(keyOf(backup))) yield { chunk };
  } catch (error) {
    throw shown(error, place);
  }
}
