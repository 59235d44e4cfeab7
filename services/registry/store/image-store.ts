import { randomUUID } from "node:crypto";
import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import pLimit, { type LimitFunction } from "p-limit";
import { STAGED_SECONDS } from "../../../lib/backup/staged-backup.js";
import type { RecordSet } from "../../../lib/bus/records.js";
import type { AccessScope } from "../../../lib/config/access-scope.js";
import { imageContentsCodec } from "../../../lib/contracts/codecs.js";
import type { Image, ImageRecord, ImageSignatures } from "../../../lib/contracts/types.js";
import { failed, logAsWarning, messageOf } from "../../../lib/errors.js";
import { diskFull, isDiskFull, readOrCreate } from "../../../lib/files.js";
import { FORMAT_VERSION, readable } from "../../../lib/format-version.js";
import { BlobStore } from "../../../lib/images/blob-store.js";
import { documentsOf, layersOf, readImage } from "../../../lib/images/read-image.js";
import { imageKey } from "../../../lib/images/reference.js";
import type { Trust } from "../../../lib/images/trust.js";
import { keepSignatures } from "../../../lib/service/keep-signatures.js";
import { importArchive, storedSource } from "./import-archive.js";

const KEPT_MS: number = STAGED_SECONDS * 1000;

function readHolder(file: string): string {
  let stored: { version: number; holder?: unknown } | undefined;
  let cause = "is damaged";
  try {
    stored = JSON.parse(readOrCreate(file, () => JSON.stringify({ version: FORMAT_VERSION, holder: randomUUID() })));
  } catch (error) {
    if (!(error instanceof SyntaxError)) cause = `cannot be read (${messageOf(error)})`;
  }
  const holder = stored?.version && readable(file, stored).holder;
  if (typeof holder === "string" && holder) return holder;
  throw failed({
    code: "DAMAGED_IMAGE_STORE",
    file,
    message: `the file with the image store's id ${cause}`,
    next: "restore it from a backup, or remove it: the store then gets a new id and keeps its images",
  });
}

export interface LoadRules {
  accessScope: AccessScope;
  trust: Trust;
  /** The image is stored even if `trust` would refuse it. */
  awaitsSignature: boolean;
}

/** The store of cluster images: this service's blobs on disk, and the names in NATS that point to them. */
export class ImageStore {
  /** The store's id. It belongs to the folder, and so survives a change of the service's address. */
  readonly holder: string;
  readonly blobs: BlobStore;
  readonly staged: BlobStore;
  /** A sweep must not run after a load has stored its blobs and before it has stored the name. */
  private readonly exclusively: LimitFunction = pLimit(1);

  constructor(
    private readonly folder: string,
    private readonly names: RecordSet<ImageRecord>,
    private readonly signatures: RecordSet<ImageSignatures>,
    private readonly fetchFrom: (holders: string[], digest: string) => Promise<AsyncIterable<Uint8Array>>,
  ) {
    this.holder = readHolder(join(folder, "store.json"));
    this.blobs = new BlobStore(join(folder, "blobs", "sha256"));
    this.staged = new BlobStore(join(folder, "staged"));
  }

  /**
   * Loads an archive. The archive may leave out layers that the store has, but only those of images within the caller's
   * access scope, so that it cannot get another tenant's layers by naming them.
   */
  load(
    archive: AsyncIterable<Uint8Array>,
    name: string,
    { accessScope, trust, awaitsSignature }: LoadRules,
  ): Promise<Image> {
    const mayBorrow = async (digest: string): Promise<boolean> =>
      accessScope.isUnlimited ||
      (await this.imagesWith(digest)).some(({ image }) => image && accessScope.hasImage(image.name));
    return this.withScratch(async (staging) => {
      const borrow = async (digest: string): Promise<boolean> =>
        (await mayBorrow(digest)) && this.borrow(digest, staging);
      const demanded = awaitsSignature ? [] : trust;
      const { image, contentsDigest, signatures } = await importArchive(archive, name, staging, borrow, demanded);
      await this.exclusively(async () => {
        await this.blobs.takeAllFrom(staging);
        await keepSignatures(this.signatures, image.digest, signatures, trust);
        await this.names.update(imageKey(image.name), async (earlier) => {
          const others = earlier?.contentsDigest === contentsDigest ? earlier.holders : [];
          return { image, contentsDigest, holders: [...new Set([this.holder, ...others])] };
        });
      });
      return image;
    });
  }

  /** Returns the size of a layer as an image's record states it. */
  async layerSize(digest: string): Promise<number | undefined> {
    const layers = (await this.names.list()).flatMap(({ image }) => image?.layers ?? []);
    return layers.find((layer) => layer.digest === digest)?.sizeBytes;
  }

  /** Deletes the blobs that no image name needs, except those in `pinned`. */
  sweep(pinned: string[]): Promise<void> {
    return this.exclusively(async () => {
      const kept = new Set(pinned);
      for (const record of await this.names.list()) {
        // The digest is checked too, since the name may have been recorded when this folder had another id.
        if (!record.holders.includes(this.holder) && !this.blobs.has(record.contentsDigest)) continue;
        for (const digest of await this.blobsOf(record)) kept.add(digest);
      }
      for (const digest of await this.blobs.digests()) if (!kept.has(digest)) await rm(this.blobs.pathOf(digest));
    });
  }

  private async blobsOf({ image, contentsDigest }: ImageRecord): Promise<string[]> {
    const read = await readImage(storedSource(this.blobs, image?.digest ?? ""));
    const index = await this.blobs.read(contentsDigest);
    const { platforms } = readable("an image's index", imageContentsCodec.decode(index));
    const files = platforms.flatMap((platform) => Object.values(platform.files));
    const documents = documentsOf(read).map(({ descriptor }) => descriptor);
    return [contentsDigest, ...[...documents, ...layersOf(read), ...files].map(({ digest }) => digest)];
  }

  private async imagesWith(layer: string): Promise<ImageRecord[]> {
    return (await this.names.list()).filter(({ image }) => image?.layers.some(({ digest }) => digest === layer));
  }

  private async borrow(digest: string, staging: BlobStore): Promise<boolean> {
    if (await staging.linkFrom(this.blobs, digest)) return true;
    const holders = [...new Set((await this.imagesWith(digest)).flatMap((record) => record.holders))];
    const content = await this.fetchFrom(holders, digest).catch(logAsWarning("cannot borrow a layer", { digest }));
    return content !== undefined && (await staging.add(content)) === digest;
  }

  /** Runs `work` with a temporary, empty store on the same disk. */
  async withScratch<T>(work: (scratch: BlobStore) => Promise<T>): Promise<T> {
    await this.removeOld();
    const scratch = new BlobStore(join(this.folder, `loading-${randomUUID()}`));
    try {
      return await work(scratch);
    } catch (error) {
      throw isDiskFull(error) ? diskFull(this.folder) : error;
    } finally {
      await scratch.destroy();
    }
  }

  /** Keeps an encrypted upload, such as a snapshot, for a day, and returns its digest. */
  async stage(snapshot: AsyncIterable<Uint8Array>): Promise<string> {
    await this.removeOld();
    return this.staged.add(snapshot);
  }

  /** Removes the expired uploads, and the temporary stores that killed processes left behind. */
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
