import type { KV } from "nats";
import { isConflict } from "../bus/bus.js";
import type { Codec } from "../contracts/codec.js";
import { FORMAT_VERSION, readable } from "../contracts/format-version.js";

export type Unversioned<T> = Omit<T, "version">;

/** Versioned records of one kind in a KV bucket, under names of any text. */
export class RecordSet<T extends { version: number }> {
  constructor(
    private readonly bucket: KV,
    private readonly kind: string,
    private readonly codec: Codec<T>,
  ) {}

  get(name: string): Promise<T | undefined> {
    return this.read(this.keyOf(name));
  }

  async put(name: string, fields: Unversioned<T>): Promise<void> {
    await this.bucket.put(this.keyOf(name), this.encode(fields));
  }

  /** The new revision, or undefined if the record exists. */
  create(name: string, fields: Unversioned<T>): Promise<number | undefined> {
    return unlessConflict(this.bucket.create(this.keyOf(name), this.encode(fields)));
  }

  /** The new revision, or undefined if the record is no longer at `revision`. */
  replace(name: string, revision: number, fields: Unversioned<T>): Promise<number | undefined> {
    return unlessConflict(this.bucket.update(this.keyOf(name), this.encode(fields), revision));
  }

  /** The first writer's record. */
  async getOrCreate(name: string, fields: Unversioned<T>): Promise<T> {
    for (;;) {
      const record = await this.get(name);
      if (record) return record;
      await this.create(name, fields);
    }
  }

  async delete(name: string, revision?: number): Promise<void> {
    await unlessConflict(this.bucket.delete(this.keyOf(name), revision ? { previousSeq: revision } : undefined));
  }

  async list(): Promise<T[]> {
    const found = await Promise.all((await this.keys()).map((key) => this.read(key)));
    return found.flatMap((record) => (record ? [record] : []));
  }

  async clear(): Promise<void> {
    await Promise.all((await this.keys()).map((key) => this.bucket.delete(key)));
  }

  /** Calls back whenever the record is written, until the returned function is called. */
  async watch(name: string, onWrite: (record: T) => void): Promise<() => void> {
    const changes = await this.bucket.watch({ key: this.keyOf(name) });
    const follow = async (): Promise<void> => {
      for await (const change of changes) {
        if (change.operation === "PUT") onWrite(this.codec.decode(change.value));
      }
    };
    // The watch fails only with its connection, which its owner notices by itself.
    follow().catch(() => undefined);
    return () => changes.stop();
  }

  private async keys(): Promise<string[]> {
    const keys: string[] = [];
    for await (const key of await this.bucket.keys(`${this.kind}.*`)) keys.push(key);
    return keys;
  }

  private async read(key: string): Promise<T | undefined> {
    const entry = await this.bucket.get(key);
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

async function unlessConflict<T>(write: Promise<T>): Promise<T | undefined> {
  try {
    return await write;
  } catch (error) {
    if (isConflict(error)) return undefined;
    throw error;
  }
}
