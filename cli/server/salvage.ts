import { renameSync } from "node:fs";
import { type Bus, bucketKeys, JOURNAL_STREAM } from "../../lib/bus/bus.js";
import { openRecords } from "../../lib/bus/records.js";
import { markRestoreFinished } from "../../lib/bus/restore-marker.js";
import { firstPlanOf, journalIds } from "../../lib/bus/secrets-in-use.js";
import { journalSubject } from "../../lib/bus/subjects.js";
import { eraseSecrets, referenceOfKey, SECRETS_STREAM, Vault } from "../../lib/bus/vault.js";
import { hasProblem, toFailure } from "../../lib/errors.js";
import { Keyring, keyFileOf, keyNamesIn, readKeys } from "../../lib/secrets/keyring.js";

export interface Dropped {
  clusters: string[];
  operations: string[];
}

function setDamagedKeysAside(keysFolder: string): void {
  for (const file of keyNamesIn(keysFolder).map((name) => keyFileOf(keysFolder, name))) {
    try {
      readKeys(file);
    } catch (error) {
      if (!hasProblem(error, "DAMAGED_POOL_KEY")) throw error;
      renameSync(file, `${file}.damaged`);
    }
  }
}

/** Erases the values that are incomplete or have lost their key, and returns the references of the others. */
async function keepReadableSecrets(bus: Bus, keysFolder: string): Promise<Set<string>> {
  const vault = new Vault(bus.buckets.secrets, new Keyring(keysFolder));
  const keys = await bucketKeys(bus, "secrets", ">");
  const readable = new Set<string>();
  for (const reference of new Set(keys.flatMap((key) => referenceOfKey(key) ?? []))) {
    try {
      await vault.fetch(reference);
      readable.add(reference);
    } catch (error) {
      // An error of NATS, a newer format or an unreadable key file does not show that the value is lost.
      if (toFailure(error).kind !== "FAILURE_KIND_FAILED" || hasProblem(error, "POOL_KEY_UNAVAILABLE")) throw error;
    }
  }
  const lost = keys.filter((key) => !readable.has(referenceOfKey(key) ?? ""));
  await eraseSecrets(bus, lost, (await bus.manager.streams.info(SECRETS_STREAM)).state.last_seq);
  return readable;
}

/** Removes the clusters' records and the operations that depend on something lost. No service may run meanwhile. */
export async function dropUnreadable(bus: Bus, keysFolder: string): Promise<Dropped> {
  setDamagedKeysAside(keysFolder);
  const [records, readable] = [openRecords(bus), await keepReadableSecrets(bus, keysFolder)];
  const dropped: Dropped = { clusters: [], operations: [] };
  for (const { name, specRef, recipeRef, removedAccess } of await records.clusters.list()) {
    const references = [specRef, recipeRef, ...Object.values(removedAccess).filter(Boolean)];
    if (references.every((reference) => readable.has(reference))) continue;
    await records.clusters.delete(name);
    dropped.clusters.push(name);
  }
  const indexed = [...(await records.operations.list()), ...(await records.unfinished.list())];
  for (const id of new Set([...indexed.flatMap(({ operation }) => operation?.id ?? []), ...(await journalIds(bus))])) {
    const plans = [await firstPlanOf(bus, id), (await records.revisedPlans.get(id))?.reference];
    if (plans.every((plan) => plan === undefined || readable.has(plan))) continue;
    await bus.manager.streams.purge(JOURNAL_STREAM, { filter: journalSubject(id) });
    await Promise.all([records.revisedPlans, records.unfinished, records.operations].map((set) => set.erase(id)));
    dropped.operations.push(id);
  }
  // Purged `unfinished` records come back when NATS rebuilds its index, and no server may resume an operation that had
  // ended.
  for (const { operation } of await records.operations.list())
    if (operation?.endedAt) await records.unfinished.erase(operation.id);
  await markRestoreFinished(bus);
  for (const { id, pool } of await records.stagedBackups.list())
    if (!keyNamesIn(keysFolder).includes(pool)) await records.stagedBackups.erase(id);
  return dropped;
}
