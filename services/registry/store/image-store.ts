import { randomUUID } from "node:crypto";
import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { FORMAT_VERSION, readable } from "../../../lib/contracts/format-version.js";
import type { Image, ImageRecord } from "../../../lib/contracts/types.js";
import { readOrCreate } from "../../../lib/files/read-or-create.js";
import { imageKey } from "../../../lib/images/image-name.js";
import type { RecordSet } from "../../../lib/state/record-set.js";
import { BlobStore } from "./blob-store.js";
import { importArchive } from "./import-archive.js";

const ABANDONED_AFTER_MS = 86_400_000;

/** This service's blobs on disk, and the names on the bus that point to them. */
export class ImageStore {
  /** Stays with the folder, whatever address the service has next time. */
  readonly holder: string;
  readonly blobs: BlobStore;

  constructor(
    private readonly folder: string,
    private readonly names: RecordSet<ImageRecord>,
  ) {
    const file = join(folder, "store.json");
    const text = readOrCreate(file, () => JSON.stringify({ version: FORMAT_VERSION, holder: randomUUID() }));
    this.holder = readable(file, JSON.parse(text) as { version: number; holder: string }).holder;
    this.blobs = new BlobStore(join(folder, "blobs", "sha256"));
  }

  async load(archive: AsyncIterable<Uint8Array>, name: string): Promise<Image> {
    await this.removeAbandonedLoads();
    const staging = new BlobStore(join(this.folder, `loading-${randomUUID()}`));
    try {
      const { image, contentsDigest } = await importArchive(archive, name, staging);
      await this.blobs.takeAllFrom(staging);
      const earlier = await this.names.get(imageKey(image.name));
      const others = earlier?.contentsDigest === contentsDigest ? earlier.holders : [];
      const holders = [...new Set([this.holder, ...others])];
      await this.names.put(imageKey(image.name), { image, contentsDigest, holders });
      return image;
    } finally {
      await staging.destroy();
    }
  }

  private async removeAbandonedLoads(): Promise<void> {
    for (const name of await readdir(this.folder)) {
      const path = join(this.folder, name);
      const changedAt = name.startsWith("loading-") && (await stat(path).catch(() => undefined))?.mtimeMs;
      if (changedAt && Date.now() - changedAt > ABANDONED_AFTER_MS) await rm(path, { recursive: true, force: true });
    }
  }
}
