import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { homedir } from "node:os";
import { buffer } from "node:stream/consumers";
import { maxFileBytes } from "../../lib/clusterfile/limits.js";
import type { Clusterfile } from "../../lib/contracts/types.js";
import { badInput, codeOf, messageOf, type SlipwayError } from "../../lib/errors/slipway-error.js";

const MAX_KEY_BYTES: number = 64 * 1024;
const REASONS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "this is a folder, not a file",
  EACCES: "you may not read this file",
};

export function unreadable(file: string, error: unknown): SlipwayError {
  const message = REASONS[String(codeOf(error))] ?? messageOf(error);
  return badInput({ code: "FILE_UNREADABLE", file, message, next: "check the path and its permissions" });
}

/** Stops one byte past the limit, which the parser then reports. `-` is standard input. */
export function readClusterfileBytes(file: string): Promise<Buffer> {
  const source = createReadStream(file, { end: maxFileBytes, fd: file === "-" ? 0 : undefined });
  return buffer(source).catch((error: unknown) => Promise.reject(unreadable(file, error)));
}

export async function readKey(path: string): Promise<string> {
  const file = path.replace(/^~(?=\/)/, () => homedir());
  try {
    if (!(await stat(file)).isFile()) throw new Error("this is not a regular file");
    return (await buffer(createReadStream(file, { end: MAX_KEY_BYTES }))).toString("utf8");
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** Adds the keys that the text names. Its faults are left to the server, which reports them with those of the hosts. */
export async function withKeys(name: string, content: Uint8Array): Promise<Clusterfile> {
  const { parseClusterfile } = await import("../../lib/clusterfile/index.js");
  const { spec } = parseClusterfile(name, content);
  const logins = [spec?.ssh, ...(spec?.hosts ?? []).map((host) => host.ssh)];
  const keys = new Map<string, string>();
  for (const path of new Set(logins.flatMap((login) => login?.keyPath || []))) {
    // Many of sealer's files name a key that does not exist, and log in by password.
    const key = await readKey(path).catch(() => undefined);
    if (key) keys.set(path, key);
  }
  return { name, content, keys: Object.fromEntries(keys) };
}

export async function loadClusterfile(file: string): Promise<Clusterfile> {
  return withKeys(file, await readClusterfileBytes(file));
}

export async function loadOptionalClusterfile(file: string | undefined): Promise<Clusterfile | undefined> {
  return file === undefined ? undefined : loadClusterfile(file);
}
