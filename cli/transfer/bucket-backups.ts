import type { BackupEncryption } from "../../lib/backup/age-encryption.js";
import { Bucket } from "../../lib/backup/bucket.js";
import { pathsLeftOut } from "../../lib/backup/master-files.js";
import type { S3Access } from "../../lib/backup/s3-request.js";
import { storeBackup } from "../../lib/backup/store-backup.js";
import { keyOf, listBackupsIn, MANUAL_SERIES, newestGoodBackup } from "../../lib/backup/stored-backups.js";
import { formatS3Url, parseS3Url, S3_URL_ADVICE, type S3Path } from "../../lib/cluster/backup-place.js";
import type { BackupResponse, BackupSettings, GetClusterRequest, StoredBackup } from "../../lib/contracts/types.js";
import { badInput, required } from "../../lib/errors.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import { everyPage } from "../../lib/grpc/every-page.js";
import { isLoopback } from "../../lib/network.js";
import { type BucketFlags, ownAccessOf, specIn } from "../arguments/bucket-flags.js";
import { chunksOf } from "./chunks-of.js";

type Bytes = AsyncIterable<Uint8Array>;

export function pathOf(url: string): S3Path {
  const path = parseS3Url(url);
  if (path) return path;
  // The text is not quoted, since some tools accept keys in such a URL.
  throw badInput({ code: "INVALID_BUCKET", message: "the URL is not that of a bucket", next: S3_URL_ADVICE });
}

/** What a command's flags and its Clusterfile say of the storage. */
export interface Storage {
  /** Absent if only a server can reach the storage, with the cluster's recorded spec.backups. */
  access: S3Access | undefined;
  /** Empty if the command names no cluster. */
  cluster: string;
  /** The spec.backups of the command's Clusterfile. */
  settings: BackupSettings | undefined;
}

/** Without `isByHand`, the server is to reach the storage, whatever this machine's variables say. */
export async function storageOf(
  flags: BucketFlags,
  { cluster, clusterfile }: GetClusterRequest,
  { isByHand = true } = {},
): Promise<Storage> {
  const spec = clusterfile && (await specIn(clusterfile));
  if (spec && cluster && cluster !== spec.name) {
    const message = `the file describes the cluster ${spec.name}, not ${cluster}`;
    throw badInput({ code: "WRONG_CLUSTER", message, next: "correct --cluster or -f" });
  }
  return {
    access: isByHand ? await ownAccessOf(flags, spec) : undefined,
    cluster: spec?.name ?? cluster,
    settings: spec?.backups,
  };
}

/** The backups in one folder of a bucket. */
export interface BackupFolder {
  url: string;
  /** The series of the server's schedule, if the server was asked. */
  series: string;
  /** The newest comes first. */
  backups: StoredBackup[];
}

export async function listByItself(access: S3Access, url: string, cluster: string): Promise<BackupFolder> {
  const path = pathOf(url);
  const all = await listBackupsIn(new Bucket(access, path.bucket), path.key);
  return { url: formatS3Url(path), series: "", backups: all.filter((each) => !cluster || each.cluster === cluster) };
}

/** Lists the cluster's recorded place. If `url` is given, it must name that place or the cluster's folder in it. */
export async function listThroughServer(api: Api, url: string | undefined, cluster: string): Promise<BackupFolder> {
  const pages = await everyPage((page) => api.clusters.listBackups({ cluster, ...page }));
  const [{ to, series }, backups] = [required(pages[0], "a page"), pages.flatMap((page) => page.backups)];
  const named = url ? formatS3Url(pathOf(url)) : to;
  if (to && (named === to || named === `${to}/${backups[0]?.cluster ?? cluster}`)) return { url: to, series, backups };
  throw badInput({
    code: "NO_BACKUP_PLACE",
    message: to ? `the cluster's spec.backups names ${to}, not ${named}` : "the cluster has no spec.backups on record",
    next: "give --from s3://… with --endpoint, or a Clusterfile that has spec.backups with -f",
  });
}

/** A backup in a bucket, as it is stored. */
export interface FoundBackup {
  url: string;
  content: Bytes;
}

const namesObject = (url: string): boolean => /\.(age|gz|tgz)$/.test(url) && pathOf(url).key !== "";

/** A folder stands for its newest good backup. */
export async function findByItself(access: S3Access, from: string, cluster: string): Promise<FoundBackup> {
  const url = namesObject(from)
    ? from
    : newestGoodBackup((await listByItself(access, from, cluster)).backups, from).url;
  return { url, content: new Bucket(access, pathOf(url).bucket).read(keyOf({ url })) };
}

export async function findThroughServer(api: Api, from: string, cluster: string): Promise<FoundBackup> {
  const url = namesObject(from)
    ? from
    : newestGoodBackup((await listThroughServer(api, from, cluster)).backups, from).url;
  return { url, content: chunksOf(api.clusters.downloadBackup({ cluster, url })) };
}

export function requireConfidential({ endpoint }: S3Access, encryption: BackupEncryption | undefined): void {
  const { protocol, hostname } = new URL(endpoint);
  if (encryption || protocol === "https:" || isLoopback(hostname)) return;
  const message = "an unencrypted backup holds the cluster's keys, and the endpoint has no TLS";
  throw badInput({ code: "TLS_NEEDED", message, next: "encrypt the backup, or use https://" });
}

/** Encrypts a server's backup on this machine, and sends it to the bucket with this machine's own access key. */
export async function sendByItself(
  pieces: AsyncIterable<BackupResponse>,
  {
    access,
    url,
    encryption,
    signal,
  }: { access: S3Access; url: string; encryption: BackupEncryption | undefined; signal: AbortSignal },
): Promise<{ backup: StoredBackup; leftOut: string[] }> {
  const rest = pieces[Symbol.asyncIterator]();
  const first: BackupResponse = required((await rest.next()).value, "the backup");
  async function* content(): AsyncGenerator<Uint8Array> {
    yield first.chunk;
    yield* chunksOf({ [Symbol.asyncIterator]: () => rest });
  }
  const { bucket, key: folder } = pathOf(url);
  const origin = { cluster: required(first.cluster, "the cluster's name"), clusterId: first.clusterId ?? "" };
  const toStore = { ...origin, series: MANUAL_SERIES, folder, content: content(), encryption, signal };
  const { backup, manifest } = await storeBackup(new Bucket(access, bucket, signal), toStore);
  return { backup, leftOut: manifest.controlPlane ? pathsLeftOut(manifest.controlPlane) : [] };
}
