import type { Codec } from "../contracts/codec.js";
import * as codecs from "../contracts/codecs.js";
import type * as v1 from "../contracts/types.js";
import { FORMAT_VERSION, readable } from "../format-version.js";
import { coalesce } from "../waiting.js";
import { type Bucket, type BucketName, type Bus, bucketId, bucketKeys, unlessConflict } from "./bus.js";

export type Unversioned<T> = Omit<T, "version">;

/** Versioned records of one kind in a KV bucket, under names of any text. */
export class RecordSet<T extends { version: number }> {
  private readonly bucket: Bucket;

  private readonly sharedReads = new Map<string, () => Promise<T | undefined>>();

  constructor(
    private readonly bus: Bus,
    private readonly bucketName: BucketName,
    private readonly kind: string,
    private readonly codec: Codec<T>,
  ) {
    this.bucket = bus.buckets[bucketName];
  }

  get(name: string): Promise<T | undefined> {
    return this.read(this.keyOf(name));
  }

  /** Returns a record as fresh as `get` does, but concurrent callers share one read and its result. */
  getShared(name: string): Promise<T | undefined> {
    const read = this.sharedReads.get(name) ?? coalesce(() => this.get(name));
    this.sharedReads.set(name, read);
    return read();
  }

  async put(name: string, fields: Unversioned<T>): Promise<void> {
    await this.bucket.put(this.keyOf(name), this.encode(fields));
  }

  /** Returns the new revision, or undefined if the record exists. */
  create(name: string, fields: Unversioned<T>): Promise<number | undefined> {
    return unlessConflict(this.bucket.create(this.keyOf(name), this.encode(fields)));
  }

  /** Returns the new revision, or undefined if the record is no longer at `revision`. */
  replace(name: string, revision: number, fields: Unversioned<T>): Promise<number | undefined> {
    return unlessConflict(this.bucket.put(this.keyOf(name), this.encode(fields), { previousSeq: revision }));
  }

  /** Returns the record, creating it if it is missing. In a race, every caller gets the first writer's record. */
  async getOrCreate(name: string, fields: Unversioned<T>): Promise<T> {
    for (;;) {
      const record = await this.get(name);
      if (record) return record;
      await this.create(name, fields);
    }
  }

  async revisionOf(name: string): Promise<{ record: T | undefined; revision: number }> {
    const entry = await this.bucket.get(this.keyOf(name));
    return { record: this.decode(entry), revision: entry?.revision ?? 0 };
  }

  /** Writes what `change` makes of the record, or deletes it. If someone writes meanwhile, `change` is asked again. */
  async update(name: string, change: (record: T | undefined) => Promise<Unversioned<T> | undefined>): Promise<void> {
    for (;;) {
      const { record, revision } = await this.revisionOf(name);
      const fields = await change(record);
      if (!fields && !record) return;
      if (await (fields ? this.replace(name, revision, fields) : this.delete(name, revision))) return;
    }
  }

  /** Returns false if the record is no longer at `revision`. */
  async delete(name: string, revision?: number): Promise<boolean> {
    const deletion = this.bucket.delete(this.keyOf(name), revision ? { previousSeq: revision } : undefined);
    return (await unlessConflict(deletion.then(() => true))) ?? false;
  }

  /** Purges a record. Unlike `delete`, this leaves no tombstone for every later `list` to read. */
  async erase(name: string): Promise<void> {
    const id = bucketId(this.bucketName);
    await this.bus.manager.streams.purge(`KV_${id}`, { filter: `$KV.${id}.${this.keyOf(name)}` });
  }

  async list(): Promise<T[]> {
    const found = await Promise.all((await this.keys()).map((key) => this.read(key)));
    return found.flatMap((record) => (record ? [record] : []));
  }

  /** Returns the names without reading any record. Some may be those of deleted records. */
  async names(): Promise<string[]> {
    const unescapeByte = (_: string, hex: string): string => (hex ? String.fromCharCode(Number.parseInt(hex, 16)) : "");
    return (await this.keys()).map((key) =>
      Buffer.from(key.slice(this.kind.length + 1).replace(/=(\w\w)?/g, unescapeByte), "latin1").toString(),
    );
  }

  async clear(): Promise<void> {
    await Promise.all((await this.keys()).map((key) => this.bucket.delete(key)));
  }

  private keys(): Promise<string[]> {
    return bucketKeys(this.bus, this.bucketName, `${this.kind}.*`);
  }

  private async read(key: string): Promise<T | undefined> {
    return this.decode(await this.bucket.get(key));
  }

  private decode(entry: Awaited<ReturnType<Bucket["get"]>>): T | undefined {
    if (entry?.operation !== "PUT") return undefined;
    return readable(`a stored ${this.kind} record`, this.codec.decode(entry.value));
  }

  private encode(fields: Unversioned<T>): Uint8Array {
    return this.codec.encode({ ...fields, version: FORMAT_VERSION } as T);
  }

  private keyOf(name: string): string {
    const escapeByte = (character: string): string => `=${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
    const bytes = Buffer.from(name).toString("latin1");
    return `${this.kind}.${bytes.replace(/[^\w-]/g, escapeByte) || "="}`;
  }
}

export const REVISED_PLAN = "revised-plan";

/** Everything that the services keep in JetStream's KV, secrets aside. */
export interface Records {
  installation: RecordSet<v1.Installation>;
  clusters: RecordSet<v1.ClusterRecord>;
  checks: RecordSet<v1.CheckRecord>;
  watches: RecordSet<v1.WatchRecord>;
  leases: RecordSet<v1.Lease>;
  /** For each kind of recurring work, the clusters for which an orchestrator is doing it now. */
  workLeases(work: string): RecordSet<v1.Lease>;
  operations: RecordSet<v1.OperationRecord>;
  /** The operations that have not ended, so that finding interrupted ones reads no history. */
  unfinished: RecordSet<v1.OperationRecord>;
  cancellations: RecordSet<v1.CancelRecord>;
  /**
   * For each operation, the plan with the logins that `set-login` has changed since. It replaces the journal's plan.
   */
  revisedPlans: RecordSet<v1.ReferenceRecord>;
  /** References that only a client holds. A sweep keeps their values until these records expire. */
  keptReferences: RecordSet<v1.ReferenceRecord>;
  /** The API calls that are under way on servers. Like leases, they expire unless they are renewed. */
  calls: RecordSet<v1.Lease>;
  images: RecordSet<v1.ImageRecord>;
  imageSignatures: RecordSet<v1.ImageSignatures>;
  imageHolders: RecordSet<v1.ImageHolder>;
  /**
   * This set has one record, named `all`. Its key has the prefix of a holder's key, so that host agents may read it.
   */
  imageHolderList: RecordSet<v1.ImageHolderList>;
  stagedBackups: RecordSet<v1.StagedBackup>;
  backups: RecordSet<v1.BackupRecord>;
  nodeNames(pool: string): RecordSet<v1.NodeNameClaim>;
  /** Host keys are stored by address. Two sites may use the same addresses, so each pool has its own set. */
  hostKeys(pool: string): RecordSet<v1.HostKey>;
}

export function openRecords(bus: Bus): Records {
  return {
    installation: new RecordSet(bus, "records", "installation", codecs.installationCodec),
    clusters: new RecordSet(bus, "records", "cluster", codecs.clusterRecordCodec),
    checks: new RecordSet(bus, "records", "check", codecs.checkRecordCodec),
    watches: new RecordSet(bus, "records", "watch", codecs.watchRecordCodec),
    leases: new RecordSet(bus, "leases", "lease", codecs.leaseCodec),
    workLeases: (work) => new RecordSet(bus, "leases", `work.${work}`, codecs.leaseCodec),
    operations: new RecordSet(bus, "records", "operation", codecs.operationRecordCodec),
    unfinished: new RecordSet(bus, "records", "unfinished", codecs.operationRecordCodec),
    cancellations: new RecordSet(bus, "records", "cancellation", codecs.cancelRecordCodec),
    revisedPlans: new RecordSet(bus, "records", REVISED_PLAN, codecs.referenceRecordCodec),
    keptReferences: new RecordSet(bus, "records", "kept-reference", codecs.referenceRecordCodec),
    calls: new RecordSet(bus, "leases", "call", codecs.leaseCodec),
    images: new RecordSet(bus, "records", "image", codecs.imageRecordCodec),
    imageSignatures: new RecordSet(bus, "records", "image-signatures", codecs.imageSignaturesCodec),
    imageHolders: new RecordSet(bus, "records", "image-holder", codecs.imageHolderCodec),
    imageHolderList: new RecordSet(bus, "records", "image-holder.list", codecs.imageHolderListCodec),
    stagedBackups: new RecordSet(bus, "records", "staged-backup", codecs.stagedBackupCodec),
    backups: new RecordSet(bus, "records", "backups", codecs.backupRecordCodec),
    nodeNames: (pool) => new RecordSet(bus, "records", `node-name.${pool}`, codecs.nodeNameClaimCodec),
    hostKeys: (pool) => new RecordSet(bus, "records", `host-key.${pool}`, codecs.hostKeyCodec),
  };
}
