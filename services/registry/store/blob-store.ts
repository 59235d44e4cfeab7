import { createHash, randomUUID } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";

export const DIGEST: RegExp = /^sha256:[0-9a-f]{64}$/;

/** Files named by their digest, in one folder. */
export class BlobStore {
  constructor(readonly folder: string) {}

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
    async function* hashed(): AsyncGenerator<Uint8Array> {
      for await (const chunk of content) {
        hash.update(chunk);
        yield chunk;
      }
    }
    await pipeline(hashed, createWriteStream(partial, { flush: true }));
    const digest = `sha256:${hash.digest("hex")}`;
    await rename(partial, this.pathOf(digest));
    return digest;
  }

  /** Both must be on one file system. */
  async takeAllFrom(staging: BlobStore): Promise<void> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    for (const name of await readdir(staging.folder)) await rename(join(staging.folder, name), join(this.folder, name));
  }

  async destroy(): Promise<void> {
    await rm(this.folder, { recursive: true, force: true });
  }
}
