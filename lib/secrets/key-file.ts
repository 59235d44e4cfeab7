import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { failed, messageOf, type SlipwayError } from "../errors.js";
import { isPresent, readOrCreate, writePrivateJson } from "../files.js";
import { FORMAT_VERSION, readable } from "../format-version.js";

export const KEY_ID_BYTES = 8;
/**
 * This stands in place of a pool's name for the key that lets a service change the image store. No agent has that key.
 */
export const STORE_KEY = "_store";

const RESTORE_KEY =
  "put it back from a backup or another service of the pool, or run `slipway state restore` in a new SLIPWAY_HOME; `slipway state salvage` goes on without it";

export interface StoredKey {
  id: string;
  secret: string;
}

/** The first key encrypts, and all of them decrypt. A key that is marked `next` has not encrypted anything yet. */
export type StoredKeys = [StoredKey, ...(StoredKey & { next?: boolean })[]];

export const keyFileOf = (folder: string, pool: string): string => join(folder, `${pool}.json`);

export const newKey = (): StoredKey => ({
  id: randomBytes(KEY_ID_BYTES).toString("hex"),
  secret: randomBytes(32).toString("base64"),
});

export function keyNamesIn(folder: string): string[] {
  return (isPresent(folder) ? readdirSync(folder) : [])
    .flatMap((name) => /^([\w-]+)\.json$/.exec(name)?.[1] ?? [])
    .sort();
}

export const writeKeys = (file: string, keys: StoredKeys): void =>
  writePrivateJson(file, { version: FORMAT_VERSION, keys });

export const missingKeyFile = (file: string): SlipwayError =>
  failed({
    code: "POOL_KEY_MISSING",
    file,
    message: "this key file is missing, and no other key can open the secrets that it sealed",
    next: RESTORE_KEY,
  });

const isKey = (key: Partial<StoredKey> | null): boolean =>
  /^[0-9a-f]{16}$/.test(String(key?.id)) && /^[A-Za-z0-9+/]{43}=$/.test(String(key?.secret));

/** With `mayCreate`, a missing file is created with a new key. */
export function readKeys(file: string, { mayCreate = false } = {}): StoredKeys {
  if (!mayCreate && !isPresent(file)) throw missingKeyFile(file);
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
  const keys = stored?.version ? readable(file, stored).keys : undefined;
  if (Array.isArray(keys) && keys.length > 0 && keys.every(isKey)) return keys;
  throw failed({ code: "DAMAGED_POOL_KEY", file, message: "this key file is damaged", next: RESTORE_KEY });
}
