import { readFileSync, statSync } from "node:fs";
import { cp, mkdtemp, rename, rm } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { AUDIT_STREAM, bucketId, JOURNAL_STREAM } from "../../lib/bus/bus.js";
import { sha256 } from "../../lib/digest.js";
import { failed, type ProblemFields } from "../../lib/errors.js";
import { diskFull, isDiskFull, isPresent, writePrivateJson } from "../../lib/files.js";
import { FORMAT_VERSION, readable } from "../../lib/format-version.js";
import { keyFileOf, keyNamesIn } from "../../lib/secrets/keyring.js";
import { type DamagedFile, filesOfStream, findDamage, readBlock, streamFolder } from "./stream-files.js";

// nats-server silently repairs a damaged store by dropping what it cannot read, and recreates a missing one. Slipway
// therefore lists the home's files whenever nats-server stops, and compares them with that list before the next start.

/** The streams whose loss matters, and what each holds. The other streams hold only transient messages. */
const DURABLE_STREAMS: Record<string, string> = {
  [`KV_${bucketId("records")}`]: "records of clusters, operations and images",
  [`KV_${bucketId("secrets")}`]: "stored secrets",
  [JOURNAL_STREAM]: "operations' journals",
  [AUDIT_STREAM]: "audit events",
};

const RECOVERY_ADVICE =
  "nothing was changed; put it back from a backup of the home, or run `slipway state restore` in a new SLIPWAY_HOME; `slipway state salvage` continues without it";

interface ListedFile {
  size: number;
  modifiedMs: number;
  sha256: string;
}

interface Inventory {
  version: number;
  /** The digest of nats/server.conf, which each start rewrites. If it differs, a server has run since the list was made. */
  serverRun: string;
  /** The files, by their paths in the home. */
  files: Record<string, ListedFile>;
  keysFolder: string;
  keys: string[];
}

const inventoryFile = (home: string): string => join(home, "inventory.json");

function serverRunOf(home: string): string {
  const file = join(home, "nats", "server.conf");
  return isPresent(file) ? sha256(readFileSync(file)) : "";
}

function readInventory(home: string): Inventory | "damaged" | undefined {
  const file = inventoryFile(home);
  if (!isPresent(file)) return undefined;
  let inventory: Inventory | undefined;
  try {
    inventory = JSON.parse(readFileSync(file, "utf8"));
  } catch {
    return "damaged";
  }
  if (!inventory?.version) return "damaged";
  return readable(file, inventory).files && Array.isArray(inventory.keys) ? inventory : "damaged";
}

function isUntouched(file: string, listed: ListedFile | undefined): boolean {
  const { size, mtimeMs } = statSync(file);
  return listed?.size === size && listed.modifiedMs === mtimeMs;
}

function damageOf(file: string, listed: ListedFile): string | undefined {
  if (!isPresent(file)) return "is missing";
  if (isUntouched(file, listed)) return undefined;
  const content = readFileSync(file);
  if (content.length < listed.size) return `is cut short, to ${content.length} of its ${listed.size} bytes`;
  return sha256(content) === listed.sha256 ? undefined : "has changed since Slipway last closed it";
}

function damageInStream(home: string, stream: string, inventory: Inventory | undefined): DamagedFile[] {
  const folder = streamFolder(join(home, "nats"), stream);
  const listed = Object.entries(inventory?.files ?? {}).filter(([path]) => join(home, path).startsWith(`${folder}/`));
  if (listed.length > 0 && !isPresent(folder)) return [{ file: folder, fault: "is missing" }];
  if (listed.length === 0 || inventory?.serverRun !== serverRunOf(home)) return findDamage(folder);
  return listed.flatMap(([path, entry]) => {
    const fault = damageOf(join(home, path), entry);
    return fault ? [{ file: join(home, path), fault }] : [];
  });
}

function problemsIn(home: string, keysFolder: string): ProblemFields[] {
  const inventory = readInventory(home);
  if (inventory === "damaged") {
    const [message, next] = ["the list of the home's files is damaged", "remove it, and Slipway makes a new one"];
    return [{ code: "HOME_DAMAGED", file: inventoryFile(home), message, next }];
  }
  const damaged = (file: string, message: string): ProblemFields => ({
    code: "HOME_DAMAGED",
    file,
    message,
    next: RECOVERY_ADVICE,
  });
  const inStore =
    inventory && !isPresent(join(home, "nats"))
      ? [damaged(join(home, "nats"), "the folder with the home's records, operations and secrets is missing")]
      : Object.entries(DURABLE_STREAMS).flatMap(([stream, content]) =>
          damageInStream(home, stream, inventory).map(({ file, fault }) =>
            damaged(file, `this part of the ${content} ${fault}`),
          ),
        );
  const keyFiles =
    inventory?.keysFolder === relative(home, keysFolder)
      ? inventory.keys.map((name) => keyFileOf(keysFolder, name))
      : [];
  const lostKeys = keyFiles.filter((file) => !isPresent(file)).map((file) => damaged(file, "this key file is missing"));
  return [...inStore, ...lostKeys];
}

/**
 * Throws if the home's files are damaged, and changes nothing. Call it under the home's lock, before nats-server
 * starts.
 */
export function requireIntactHome(home: string, keysFolder: string): void {
  const problems = problemsIn(home, keysFolder);
  if (problems.length > 0) throw failed(...problems);
}

/**
 * Lists the home's files, reading only those that changed. Call it under the home's lock, after a clean stop of
 * nats-server.
 */
export function writeInventory(home: string, keysFolder: string): void {
  const found = readInventory(home);
  const earlier = found === "damaged" ? undefined : found;
  const files: Inventory["files"] = {};
  const folders = Object.keys(DURABLE_STREAMS).map((stream) => streamFolder(join(home, "nats"), stream));
  for (const file of folders.flatMap(filesOfStream)) {
    const [path, stats] = [relative(home, file), statSync(file, { throwIfNoEntry: false })];
    const listed = earlier?.files[path];
    if (stats && listed && isUntouched(file, listed)) {
      files[path] = listed;
      continue;
    }
    const content = stats && readFileSync(file);
    // Damage from while the server ran must not be listed as normal. Without a new list, the next start checks every
    // file.
    if (!stats || !content || (file.endsWith(".blk") && !readBlock(content).isIntact)) return;
    files[path] = { size: stats.size, modifiedMs: stats.mtimeMs, sha256: sha256(content) };
  }
  // A key file that disappeared while the server ran stays listed, so that the next start reports it.
  const folder = relative(home, keysFolder);
  const keys = [...new Set([...(earlier?.keysFolder === folder ? earlier.keys : []), ...keyNamesIn(keysFolder)])];
  const inventory: Inventory = {
    version: FORMAT_VERSION,
    serverRun: serverRunOf(home),
    files,
    keysFolder: folder,
    keys,
  };
  writePrivateJson(inventoryFile(home), inventory);
}

/**
 * Copies the home's store and keys to a new folder and returns its path. nats-server may then start on the damaged
 * files.
 */
export async function prepareSalvage(home: string, keysFolder: string): Promise<string> {
  const copy = await mkdtemp(join(home, "before-salvage-"));
  try {
    for (const folder of [join(home, "nats"), keysFolder].filter(isPresent))
      await cp(folder, join(copy, basename(folder)), { recursive: true, preserveTimestamps: true });
  } catch (error) {
    await rm(copy, { recursive: true, force: true });
    throw isDiskFull(error) ? diskFull(home) : error;
  }
  if (isPresent(inventoryFile(home))) await rename(inventoryFile(home), inventoryFile(copy));
  // Without its index, nats-server checks every record of a stream and keeps the intact ones.
  for (const stream of Object.keys(DURABLE_STREAMS))
    await rm(join(streamFolder(join(home, "nats"), stream), "msgs", "index.db"), { force: true });
  return copy;
}
