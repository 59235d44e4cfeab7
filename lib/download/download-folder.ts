import { createWriteStream, existsSync } from "node:fs";
import { mkdir, rename, rm, stat } from "node:fs/promises";
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as delay } from "node:timers/promises";
import { cacheRoot } from "../cache.js";
import { digestOfFile, sha256 } from "../digest.js";
import { badInput, failed, messageOf, SlipwayError } from "../errors.js";
import { withFileLock } from "../programs.js";

export interface Downloaded {
  file: string;
  digest: string;
}

export interface Wanted {
  /** The site's host name, followed by the file's path there. */
  path: string;
  /** A file without a digest is downloaded again each time, and never resumed. */
  digest?: string;
  /** Returns a response with the status 200, 206 or 416. */
  request(headers: OutgoingHttpHeaders): Promise<IncomingMessage>;
}

export type Progress = (
  title: string,
  content: AsyncIterable<Uint8Array>,
  totalBytes: number,
) => AsyncIterable<Uint8Array>;

const TRIES_WITHOUT_PROGRESS = 4;
const PAUSE_MS = 500;

const sizeOf = async (file: string): Promise<number> => (await stat(file).catch(() => undefined))?.size ?? 0;

function mismatch({ path, digest }: Wanted, actual: string): SlipwayError {
  const message = `${path} has the checksum ${actual}, but upstream publishes ${digest}`;
  return failed({
    code: "CHECKSUM_MISMATCH",
    message,
    next: "use another mirror or copy; this one is damaged or altered",
  });
}

async function receive(wanted: Wanted, partial: string, progress: Progress): Promise<void> {
  const start = wanted.digest ? await sizeOf(partial) : 0;
  const response = await wanted.request(start > 0 ? { range: `bytes=${start}-` } : {});
  // The partial file is complete already.
  if (response.statusCode === 416) return void response.resume();
  const content = progress(wanted.path, response, Number(response.headers["content-length"] ?? 0));
  await pipeline(content, createWriteStream(partial, { flags: response.statusCode === 206 ? "a" : "w" }));
}

async function receiveWhole(wanted: Wanted, partial: string, progress: Progress): Promise<void> {
  for (let tries = 1, furthest = 0; ; tries++) {
    try {
      return await receive(wanted, partial, progress);
    } catch (error) {
      if (error instanceof SlipwayError && error.kind !== "FAILURE_KIND_TRANSIENT") throw error;
      const reached = await sizeOf(partial);
      if (reached > furthest) [tries, furthest] = [0, reached];
      if (tries === TRIES_WITHOUT_PROGRESS) {
        const next = "run the same command again, which resumes; or give a --mirror, or a proxy in HTTPS_PROXY";
        throw failed({ code: "DOWNLOAD_FAILED", message: `cannot download ${wanted.path}: ${messageOf(error)}`, next });
      }
      await delay(PAUSE_MS * tries);
    }
  }
}

/** Downloads a file into the cache's `downloads` folder, which has a subfolder for each site. */
export async function download(wanted: Wanted, progress: Progress): Promise<Downloaded> {
  const file = join(cacheRoot(), "downloads", wanted.path);
  const partial = join(cacheRoot(), "unfinished", `download-${sha256(wanted.path).slice(0, 32)}`);
  for (const path of [file, partial]) await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  return withFileLock(`${partial}.lock`, async () => {
    if (wanted.digest && existsSync(file) && (await digestOfFile(file)) === wanted.digest) {
      return { file, digest: wanted.digest };
    }
    // A partial file from an earlier run may have come from a bad mirror, so a mismatch then gets a second attempt.
    for (let isInherited = existsSync(partial); ; isInherited = false) {
      await receiveWhole(wanted, partial, progress);
      const digest = await digestOfFile(partial);
      if (digest === (wanted.digest ?? digest)) return rename(partial, file).then(() => ({ file, digest }));
      await rm(partial);
      if (!isInherited) throw mismatch(wanted, digest);
    }
  });
}

/** Reads a file from a copy of the `downloads` folder, without using the network. */
export async function readDownloaded(wanted: Wanted, folder: string): Promise<Downloaded> {
  const file = join(folder, wanted.path);
  if (!existsSync(file)) {
    const next = "run the same command without --from on a connected machine, and copy its cache's `downloads` folder";
    throw badInput({ code: "NOT_DOWNLOADED", message: `${folder} lacks ${wanted.path}`, next });
  }
  const digest = await digestOfFile(file);
  if (digest !== (wanted.digest ?? digest)) throw mismatch(wanted, digest);
  return { file, digest };
}
