import { createHash, randomUUID } from "node:crypto";
import { createWriteStream, existsSync, rmSync } from "node:fs";
import { link, mkdir, mkdtemp, readdir, readFile, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { cacheRoot } from "../cache.js";
import { DIGEST, hashing } from "../digest.js";
import { unlessAbsent } from "../files.js";

/** Files named by their digest, in one folder. */
export class BlobStore {
  constructor(readonly folder: string) {}

  /** Runs `work` with an empty store, which is removed afterwards. */
  static async temporarily<T>(work: (blobs: BlobStore) => Promise<T>): Promise<T> {
    // The store is in the cache, since /tmp is often too small for an image.
    await mkdir(join(cacheRoot(), "unfinished"), { recursive: true, mode: 0o700 });
    const blobs = new BlobStore(await mkdtemp(join(cacheRoot(), "unfinished", "files-")));
    const remove = (): void => rmSync(blobs.folder, { recursive: true, force: true });
    process.once("exit", remove);
    try {
      return await work(blobs);
    } finally {
      process.off("exit", remove);
      remove();
    }
  }

  async digests(): Promise<string[]> {
    const names = (await unlessAbsent(this.folder, (folder) => readdir(folder))) ?? [];
    return names.map((name) => `sha256:${name}`).filter((digest) => DIGEST.test(digest));
  }

  /** Makes a hard link, so both stores must be on one file system. Returns false if `other` lacks the blob. */
  async linkFrom(other: BlobStore, digest: string): Promise<boolean> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await link(other.pathOf(digest), this.pathOf(digest)).catch(() => undefined);
    return this.has(digest);
  }

  pathOf(digest: string): string {
    if (!DIGEST.test(digest)) throw new RangeError(`${JSON.stringify(digest)} is not a sha256 digest`);
    return join(this.folder, digest.slice("sha256:".length));
  }

  has(digest: string): boolean {
    return DIGEST.test(digest) && existsSync(this.pathOf(digest));
  }

  read(digest: string): Promise<Buffer> {
    return readFile(this.pathOf(digest));
  }

  async sizeOf(digest: string): Promise<number> {
    return (await stat(this.pathOf(digest))).size;
  }

  async add(content: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<string> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    const partial = join(this.folder, `partial-${randomUUID()}`);
    const hash = createHash("sha256");
    await pipeline(hashing(hash, content), createWriteStream(partial, { flush: true }));
    const digest = `sha256:${hash.digest("hex")}`;
    await rename(partial, this.pathOf(digest));
    return digest;
  }

  /** Moves the files, so both stores must be on one file system. */
  async takeAllFrom(staging: BlobStore): Promise<void> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    for (const name of await readdir(staging.folder)) await rename(join(staging.folder, name), join(this.folder, name));
  }

  async destroy(): Promise<void> {
    // A write that was cut off may still be creating its file.
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
