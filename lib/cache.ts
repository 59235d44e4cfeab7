import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { digestOf } from "./digest.js";
import { canLockFiles, withFileLock } from "./programs.js";

/** One cache serves every SLIPWAY_HOME of a user. */
export function cacheRoot(): string {
  const { SLIPWAY_CACHE, XDG_CACHE_HOME } = process.env;
  return resolve(SLIPWAY_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "slipway"));
}

/**
 * Returns the cache folder for these inputs, and has `build` fill it if it is missing. The folder appears by one
 * rename, so one that exists is complete. Treat it as read-only.
 */
export async function cached(name: string, inputs: unknown, build: (folder: string) => Promise<void>): Promise<string> {
  const key = `${name}-${digestOf(inputs).slice(0, 16)}`;
  const entry = join(cacheRoot(), key);
  if (existsSync(entry)) return entry;

  const unfinished = join(cacheRoot(), "unfinished", key);
  await mkdir(unfinished, { recursive: true, mode: 0o700 });
  return withFileLock(`${unfinished}.lock`, async () => {
    if (existsSync(entry)) return entry;
    if (canLockFiles) await Promise.all((await readdir(unfinished)).map((left) => discard(join(unfinished, left))));
    const folder = await mkdtemp(join(unfinished, "build-"));
    try {
      await build(folder);
      await rename(folder, entry).catch((error: unknown) => {
        // Without locks another process may have finished first.
        if (!existsSync(entry)) throw error;
      });
    } finally {
      await discard(folder);
    }
    return entry;
  });
}

/** A tool whose parent was killed may still be writing there; the next build of the entry tries again. */
function discard(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true }).catch(() => undefined);
}

/** Locks a folder that a package manager keeps up to date between builds, and runs `work` in it. */
export async function withWorkFolder<T>(name: string, work: (folder: string) => Promise<T>): Promise<T> {
  const folder = join(cacheRoot(), "work", name);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  return withFileLock(`${folder}.lock`, () => work(folder));
}
