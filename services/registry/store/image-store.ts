import { randomUUID } from "node:crypto";
import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { STAGED_SECONDS } from "../../../lib/backup/staged-backup.js";
import { FORMAT_VERSION, readable } from "../../../lib/contracts/format-version.js";
import type { Image, ImageRecord } from "../../../lib/contracts/types.js";
import { readOrCreate } from "../../../lib/files/read-or-create.js";
import { imageKey } from "../../../lib/images/image-name.js";
import type { RecordSet } from "../../../lib/state/record-set.js";
import { BlobStore } from "./blob-store.js";
import { importArchive } from "./import-archive.js";

const KEPT_MS: number = STAGED_SECONDS * 1000;

/** This service's blobs on disk, and the names on the bus that point to them. */
export class ImageStore {
  /** Stays with the folder, whatever address the service has next time. */
  readonly holder: string;
  readonly blobs: BlobStore;
  readonly staged: BlobStore;

  constructor(
    private readonly folder: string,
    private readonly names: RecordSet<ImageRecord>,
  ) {
    const file = join(folder, "store.json");
    const text = readOrCreate(file, () => JSON.stringify({ version: FORMAT_VERSION, holder: randomUUID() }));
    this.holder = readable(file, JSON.parse(text) as { version: number; holder: string }).holder;
    this.blobs = new BlobStore(join(folder, "blobs", "sha256"));
    this.staged = new BlobStore(join(folder, "staged"));
  }

  load(archive: AsyncIterable<Uint8Array>, name: string): Promise<Image> {
    return this.withScratch(async (staging) => {
      const { image, contentsDigest } = await importArchive(archive, name, staging);
      await this.blobs.takeAllFrom(staging);
      const earlier = await this.names.get(imageKey(image.name));
      const others = earlier?.contentsDigest === contentsDigest ? earlier.holders : [];
      const holders = [...new Set([this.holder, ...others])];
      await this.names.put(imageKey(image.name), { image, contentsDigest, holders });
      return image;
    });
  }

  /** Lends an empty store on the same disk. */
  async withScratch<T>(work: (scratch: BlobStore) => Promise<T>): Promise<T> {
    await this.removeOld();
    const scratch = new BlobStore(join(this.folder, `loading-${randomUUID()}`));
    try {
      return await work(scratch);
    } finally {
      await scratch.destroy();
    }
  }

  /** Keeps an encrypted snapshot for a day, and gives its digest. */
  async stage(snapshot: AsyncIterable<Uint8Array>): Promise<string> {
    await this.removeOld();
    return this.staged.add(snapshot);
  }

  /** Staged snapshots, and the scratch stores of processes that were killed. */
  async removeOld(): Promise<void> {
    const pathsIn = async (folder: string, prefix: string): Promise<string[]> =>
      (await readdir(folder).catch(() => []))
        .filter((name) => name.startsWith(prefix))
        .map((name) => join(folder, name));
    for (const path of [...(await pathsIn(this.folder, "loading-")), ...(await pathsIn(this.staged.folder, ""))]) {
      const changedAt = (await stat(path).catch(() => undefined))?.mtimeMs;
      if (changedAt && Date.now() - changedAt > KEPT_MS) await rm(path, { recursive: true, force: true });
    }
  }
}
