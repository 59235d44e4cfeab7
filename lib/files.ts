import { randomUUID } from "node:crypto";
import {
  chownSync,
  createReadStream,
  existsSync,
  linkSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statfsSync,
  statSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { badInput, codeOf, failed, messageOf, type SlipwayError } from "./errors.js";

/** Decodes a file that a person may have saved: as UTF-8, unless a byte-order mark says UTF-16. It drops the mark. */
export const decodeText = (content: Uint8Array): string => legacyHookDecode(content);

const REASONS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "this is a folder, not a file",
  EACCES: "you may not read this file",
  ELOOP: "this is a loop of symbolic links",
};

export function unreadable(file: string, error: unknown): SlipwayError {
  const message = REASONS[String(codeOf(error))] ?? messageOf(error);
  return badInput({ code: "FILE_UNREADABLE", file, message, next: "check the path and its permissions" });
}

/** Whether a call on a path failed only because nothing is there. */
const isAbsence = (error: unknown): boolean => codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR";

/** Unlike `existsSync`, this throws when it cannot tell, and counts a dangling symbolic link as present. */
export function isPresent(path: string): boolean {
  try {
    lstatSync(path);
    return true;
  } catch (error) {
    if (isAbsence(error)) return false;
    throw unreadable(path, error);
  }
}

/**
 * Returns the text of an optional file. A file that exists but cannot be read is an error, and never counts as absent.
 */
export function readIfPresent(path: string): string | undefined {
  if (!isPresent(path)) return undefined;
  try {
    return decodeText(readFileSync(path));
  } catch (error) {
    throw unreadable(path, isAbsence(error) ? new Error("this is a symbolic link whose target is missing") : error);
  }
}

/** Returns the object in an optional JSON file. */
export function readJsonIfPresent(path: string): object | undefined {
  const text = readIfPresent(path);
  if (text === undefined) return undefined;
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value === "object" && value !== null) return value;
  } catch {
    // The parser's own message could quote a password.
  }
  throw badInput({ code: "FILE_UNREADABLE", file: path, message: "this is not a JSON object", next: "correct it" });
}

/** Returns the result of a call on a path, or undefined if nothing is there. Any other failure names the path. */
export function unlessAbsent<T>(path: string, call: (path: string) => Promise<T>): Promise<T | undefined> {
  return call(path).catch((error: unknown) => (isAbsence(error) ? undefined : Promise.reject(unreadable(path, error))));
}

/** This is large enough for a disk's full speed, and small enough that a queue of chunks costs little memory. */
export const CHUNK_BYTES: number = 256 * 1024;

export const readChunks = (file: string): Readable => createReadStream(file, { highWaterMark: CHUNK_BYTES });

/** Returns the first bytes of a stream, which tell its format, and a stream that still has all its bytes. */
export async function peek(
  stream: AsyncIterable<Uint8Array>,
  bytes: number,
): Promise<{ head: Buffer; whole: AsyncIterable<Uint8Array> }> {
  const chunks = stream[Symbol.asyncIterator]();
  let read = Buffer.alloc(0);
  while (read.length < bytes) {
    const { done, value } = await chunks.next();
    if (done) break;
    read = Buffer.concat([read, value]);
  }
  async function* whole(): AsyncGenerator<Uint8Array> {
    yield read;
    yield* { [Symbol.asyncIterator]: () => chunks };
  }
  return { head: read.subarray(0, bytes), whole: whole() };
}

/** Returns a text that changes whenever the file does, and is empty if there is no file. */
export function stampOf(path: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : "";
}

const PROBE_BYTES: number = 256 * 1024;

export const isDiskFull = (error: unknown): boolean => ["ENOSPC", "EDQUOT"].includes(String(codeOf(error)));

export const diskFull = (folder: string): SlipwayError =>
  failed({
    code: "HOME_DISK_FULL",
    file: folder,
    message: "there is no space left on this folder's disk",
    next: "free some space on that disk, or move SLIPWAY_HOME to a larger one, then run the same command again",
  });

export function freeBytes(folder: string): number {
  const { bavail, bsize } = statfsSync(folder);
  return bavail * bsize;
}

/** Tries a small write, since the free blocks tell nothing of quotas, inodes and the space reserved for root. */
export function isOutOfRoom(folder: string): boolean {
  const probe = join(folder, "space-probe");
  try {
    writeFileSync(probe, Buffer.alloc(PROBE_BYTES), { mode: 0o600 });
    unlinkSync(probe);
    return false;
  } catch (error) {
    if (isDiskFull(error)) rmSync(probe, { force: true });
    return isDiskFull(error);
  }
}

/**
 * Writes a private file atomically. Root hands the file to its folder's owner, which is the service that must read it.
 */
export function writePrivate(path: string, content: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const staged = `${path}.${randomUUID()}`;
  try {
    writeFileSync(staged, content, { mode: 0o600, flush: true });
    const { uid, gid } = statSync(dirname(path));
    if (process.getuid?.() === 0) chownSync(staged, uid, gid);
    renameSync(staged, path);
  } catch (error) {
    rmSync(staged, { force: true });
    throw isDiskFull(error) ? diskFull(dirname(path)) : error;
  }
}

export const writePrivateJson = (path: string, value: object): void =>
  writePrivate(path, `${JSON.stringify(value, undefined, 2)}\n`);

/** Returns a private file's text, creating the file if it is missing. Processes that race all get the winner's text. */
export function readOrCreate(path: string, content: () => string): string {
  if (!existsSync(path)) {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    const staged = `${path}.${randomUUID()}`;
    try {
      writeFileSync(staged, content(), { mode: 0o600, flush: true });
      linkSync(staged, path);
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    } finally {
      rmSync(staged, { force: true });
    }
  }
  return readFileSync(path, "utf8");
}
