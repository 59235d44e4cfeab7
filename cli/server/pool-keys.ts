import { join } from "node:path";
import { type Bus, bucketKeys } from "../../lib/bus/bus.js";
import { openRecords } from "../../lib/bus/records.js";
import { compactSecrets, referenceOfKey } from "../../lib/bus/vault.js";
import { refused } from "../../lib/errors.js";
import { isPresent } from "../../lib/files.js";
import { Keyring, keyFileOf, keyNamesIn, newKey, readKeys, writeKeys } from "../../lib/secrets/keyring.js";
import type { ServiceContext } from "../../lib/service/service-context.js";

/**
 * Throws if a key file is damaged, or is missing although secrets are encrypted with it. A service on a shared NATS
 * needs only its own pools' keys. Returns the pools that have secrets.
 */
export async function checkKeys({ bus, settings }: ServiceContext, needsAllPools: boolean): Promise<string[]> {
  const keys = (await bucketKeys(bus, "secrets", ">")).filter(referenceOfKey);
  const pools = [...new Set(keys.map((key) => key.slice(0, key.indexOf("."))))];
  const needed = pools.filter((pool) => needsAllPools || settings.pools.includes(pool));
  for (const pool of new Set([...needed, ...keyNamesIn(settings.keysFolder)]))
    readKeys(keyFileOf(settings.keysFolder, pool));
  return pools;
}

// A rotation has three steps: add, use and retire. Each is safe to repeat, and after each one, every service must get
// the changed key file.

/** Adds a new key, so that services can decrypt with it before any of them encrypts with it. */
export function addKey(file: string): void {
  const [current, ...others] = readKeys(file);
  if (!others.some(({ next }) => next)) writeKeys(file, [current, ...others, { ...newKey(), next: true }]);
}

export function useKey(file: string): void {
  const [current, ...others] = readKeys(file);
  const added = others.find(({ next }) => next);
  if (added)
    writeKeys(file, [{ id: added.id, secret: added.secret }, current, ...others.filter((key) => key !== added)]);
}

export async function requireIdle(bus: Bus): Promise<void> {
  if ((await openRecords(bus).leases.list()).length > 0)
    throw refused({
      code: "CLUSTER_BUSY",
      message: "an operation is running, and may still use an earlier key",
      next: "run this again once it has ended",
    });
}

/** Drops the earlier keys only after re-encrypting the pool's secrets, whose number it returns. */
export async function retireKeys(bus: Bus, folder: string, pool: string): Promise<number> {
  const [keyring, file] = [new Keyring(folder), keyFileOf(folder, pool)];
  // A service that missed a step may still encrypt with an earlier key. Retired keys are kept so that a second run can
  // re-encrypt those values. No service reads them.
  const retiredFolder = join(folder, "retired");
  const [current, ...others] = readKeys(file);
  const earlier = isPresent(keyFileOf(retiredFolder, pool)) ? readKeys(keyFileOf(retiredFolder, pool)) : [];
  const [last, ...before] = [
    ...others.filter(({ next }) => !next),
    ...earlier.filter(({ id }) => !others.some((key) => key.id === id)),
  ];
  if (!last) return 0;
  writeKeys(keyFileOf(retiredFolder, pool), [last, ...before]);
  const retired = new Keyring(retiredFolder);
  const { secrets } = bus.buckets;
  let resealed = 0;
  for (const key of await bucketKeys(bus, "secrets", `${pool}.>`)) {
    const entry = referenceOfKey(key) ? await secrets.get(key) : undefined;
    if (entry?.operation !== "PUT" || keyring.isSealedWithCurrentKey(pool, entry.value)) continue;
    await secrets.put(key, keyring.seal(pool, retired.open(pool, entry.value)));
    resealed++;
  }
  // Uploaded backups are encrypted too. They are erased instead of re-encrypted, since they can be uploaded again.
  const { stagedBackups } = openRecords(bus);
  for (const staged of await stagedBackups.list()) {
    if (staged.pool === pool && !keyring.isSealedWithCurrentKey(pool, staged.sealedManifest))
      await stagedBackups.erase(staged.id);
  }
  writeKeys(file, [current, ...others.filter(({ next }) => next)]);
  // Until they are compacted, NATS's files still hold the values as the earlier keys encrypted them.
  if (resealed > 0) await compactSecrets(bus);
  return resealed;
}
