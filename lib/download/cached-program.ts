import { mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../cache.js";
import { failed, messageOf, type ProblemFields } from "../errors.js";

/** Fetches a program into an empty scratch folder, and returns the path of the file to keep. */
export type ProgramSource = (scratch: string) => Promise<string>;

export interface CachedProgram {
  name: string;
  /** What tells this build from others in the cache. */
  build: object;
  /** The name of its file in the cache. */
  file: string;
  /** The sources are tried in order. A failure names each by its key. */
  sources: Record<string, ProgramSource>;
  /** What to report if every source fails. */
  failure: ProblemFields;
  onFetch?(source: string): void;
}

/** Returns the path of a program that Slipway needs, from the cache or else from the first source that has it. */
export async function cachedProgram({ name, build, file, sources, failure, onFetch }: CachedProgram): Promise<string> {
  const fill = async (folder: string): Promise<void> => {
    const scratch = join(folder, "scratch");
    const reasons: string[] = [];
    for (const [source, fetchInto] of Object.entries(sources)) {
      onFetch?.(source);
      try {
        await mkdir(scratch);
        return await rename(await fetchInto(scratch), join(folder, file));
      } catch (error) {
        reasons.push(`${source}: ${messageOf(error)}`);
      } finally {
        await rm(scratch, { recursive: true, force: true });
      }
    }
    throw failed({ ...failure, output: reasons.join("\n") });
  };
  return join(await cached(name, build, fill), file);
}

/** Downloads a release whose SHA-256 is pinned in Slipway's source. The downloader is slow to load, so it loads late. */
export async function downloadRelease(url: string, sha256: string): Promise<string> {
  const { Downloads } = await import("./downloads.js");
  return (await new Downloads().pinnedFile({ url, sha256 })).file;
}
