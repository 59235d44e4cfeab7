import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { FORMAT_VERSION, readable } from "../contracts/format-version.js";
import { failed, messageOf } from "../errors/slipway-error.js";
import { readOrCreate } from "../files/read-or-create.js";
import { writePrivateJson } from "../files/write-private.js";

export const KEY_ID_BYTES = 8;
/** In the place of a pool's name: the key that lets a service change the image store. No agent has it. */
export const STORE_KEY = "_store";

export interface StoredKey {
  id: string;
  secret: string;
}

/** The first seals, and all open. One that is `next` has never sealed. */
export type StoredKeys = [StoredKey, ...(StoredKey & { next?: boolean })[]];

export const keyFileOf = (folder: string, pool: string): string => join(folder, `${pool}.json`);

export const newKey = (): StoredKey => ({
  id: randomBytes(KEY_ID_BYTES).toString("hex"),
  secret: randomBytes(32).toString("base64"),
});

export function keyNamesIn(folder: string): string[] {
  return (existsSync(folder) ? readdirSync(folder) : [])
    .flatMap((name) => /^([\w-]+)\.json$/.exec(name)?.[1] ?? [])
    .sort();
}

export const writeKeys = (file: string, keys: StoredKeys): void =>
  writePrivateJson(file, { version: FORMAT_VERSION, keys });

/** It makes a file that is missing. */
export function readKeys(file: string): StoredKeys {
  let stored: { version: number; keys?: StoredKeys } | undefined;
  try {
    stored = JSON.parse(readOrCreate(file, () => JSON.stringify({ version: FORMAT_VERSION, keys: [newKey()] })));
  } catch (error) {
    // The parser's own message would quote the key.
    if (!(error instanceof SyntaxError)) {
      const message = `this key can be neither read nor made: ${messageOf(error)}`;
      throw failed({
        code: "POOL_KEY_UNAVAILABLE",
        file,
        message,
        next: "check the pool's name, and give the service that file",
      });
    }
  }
  const keys = stored && readable(file, stored).keys;
  if (keys?.[0]?.secret) return keys;
  throw failed({ code: "DAMAGED_POOL_KEY", file, message: "this is not a key file", next: "restore it from a backup" });
}
