import { posix } from "node:path";
import type { BackupSettings, StoredBackup } from "../contracts/types.js";
import { sha256 } from "../digest.js";
import { badInput, notFound } from "../errors.js";
import type { Bucket, ListedObject } from "./bucket.js";

// A backup's key is FOLDER/CLUSTER/TIME-CLUSTER_ID-SERIES.tar.gz[.age]. Once it has been read back, its checksum is
// written beside it. A listing therefore tells everything, with no index that could be lost or overwritten.

/** The series of the backups that a client sends by itself. Nothing ever deletes those. */
export const MANUAL_SERIES = "manual";

const NAME: RegExp = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d\.\d{3})Z-(\w+)-(\w+)\.tar\.gz(?:\.age)?$/;

export const checksumKeyOf = (key: string): string => `${key}.sha256`;

export const keyOf = ({ url }: Pick<StoredBackup, "url">): string => url.replace(/^s3:\/\/[^/]+\//, "");

/** A cluster's id is read from a file on its hosts, so an odd one must not shape the key. */
const idInKey = (id: string): string => (/^\w{1,64}$/.test(id) ? id : sha256(id).slice(0, 24));

export function newBackupKey(
  folder: string,
  { cluster, clusterId, series, createdAt }: Pick<StoredBackup, "cluster" | "clusterId" | "series" | "createdAt">,
  { isEncrypted }: { isEncrypted: boolean },
): string {
  const name = `${createdAt.replace(/[-:]/g, "")}-${idInKey(clusterId)}-${series}.tar.gz${isEncrypted ? ".age" : ""}`;
  return posix.join(folder, cluster, name);
}

/** Returns undefined for an object that Slipway did not name. */
export function describeObject(
  bucket: Bucket,
  { key, sizeBytes }: ListedObject,
  checked: boolean,
): StoredBackup | undefined {
  const [name = "", cluster = ""] = key.split("/").reverse();
  const [, year, month, day, hour, minute, second, clusterId, series] = NAME.exec(name) ?? [];
  const createdAt = `${year}-${month}-${day}T${hour}:${minute}:${second}Z`;
  if (!clusterId || !series || !/^[\w./-]+$/.test(key) || Number.isNaN(Date.parse(createdAt))) return undefined;
  return { url: bucket.urlOf(key), cluster, clusterId, series, createdAt, sizeBytes, checked };
}

/** Orders backups by time, and those of the same moment by name. */
export const sortKeyOf = ({ createdAt, url }: StoredBackup): string => `${createdAt} ${url}`;

const newestFirst = (backups: StoredBackup[]): StoredBackup[] =>
  backups.toSorted((a, b) => (sortKeyOf(a) < sortKeyOf(b) ? 1 : -1));

async function listWithin(bucket: Bucket, folder: string, deepest: number): Promise<StoredBackup[]> {
  const objects = await bucket.list(folder);
  const [keys, prefix] = [new Set(objects.map(({ key }) => key)), folder && `${folder}/`];
  const near = objects.filter(
    ({ key }) => key.startsWith(prefix) && key.slice(prefix.length).split("/").length <= deepest,
  );
  return newestFirst(near.flatMap((each) => describeObject(bucket, each, keys.has(checksumKeyOf(each.key))) ?? []));
}

/** Lists the backups of all clusters with this name. A folder below theirs may be the `to` of any other cluster. */
export const listBackupsOf = (bucket: Bucket, folder: string, cluster: string): Promise<StoredBackup[]> =>
  listWithin(bucket, posix.join(folder, cluster), 1);

/** Lists the backups in a folder that a user names, which is either a cluster's own or the one above it. */
export const listBackupsIn = (bucket: Bucket, folder: string): Promise<StoredBackup[]> => listWithin(bucket, folder, 2);

/**
 * The retention rule. It runs only after `latest` has been checked, and judges only the backups of that one's series.
 * A backup goes once `keep` newer ones are good, and it is older than the time that those should span. So no burst of
 * extra backups can push the history out.
 */
export function expiredBackups(
  listed: StoredBackup[],
  latest: StoredBackup,
  { keep, everySeconds }: Pick<BackupSettings, "keep" | "everySeconds">,
): StoredBackup[] {
  const isOwn = (each: StoredBackup): boolean =>
    posix.dirname(each.url) === posix.dirname(latest.url) &&
    each.clusterId === latest.clusterId &&
    each.series === latest.series;
  // A backup with a later time than the latest was taken by a wrong clock, and must not count as a newer one.
  const own = newestFirst(listed.filter((each) => isOwn(each) && each.createdAt <= latest.createdAt));
  const oldestKept = own.filter(({ checked }) => checked)[keep - 1];
  if (!oldestKept || latest.series === MANUAL_SERIES) return [];
  const spanStart = Date.parse(latest.createdAt) - (keep - 1) * everySeconds * 1000;
  return own.filter(({ createdAt }) => createdAt < oldestKept.createdAt && Date.parse(createdAt) < spanStart);
}

const CHOICES_NAMED = 5;

/** Returns the newest good backup. Another series may be that of a copy or of a namesake, so it never guesses. */
export function newestGoodBackup(listed: StoredBackup[], folderUrl: string): StoredBackup {
  const originOf = ({ url, clusterId, series }: StoredBackup): string => `${posix.dirname(url)} ${clusterId} ${series}`;
  const good = newestFirst(listed.filter(({ checked }) => checked));
  const [newest, ...others] = newestFirst([
    ...new Map(good.toReversed().map((each) => [originOf(each), each])).values(),
  ]);
  if (!newest) {
    const message = `${folderUrl} has no backup of the cluster that was read back and checked`;
    throw notFound({
      code: "BACKUP_NOT_FOUND",
      message,
      next: "see `slipway backup list`, and give a backup's own URL",
    });
  }
  if (others.length === 0) return newest;
  const named = [newest, ...others].slice(0, CHOICES_NAMED).map(({ url }) => url);
  throw badInput({
    code: "BACKUP_NOT_CHOSEN",
    message: `${folderUrl} has ${others.length + 1} series of backups, which may be of different clusters`,
    next: `give a backup's own URL; the newest of each series are ${named.join(", ")}`,
  });
}
