import pLimit from "p-limit";
import { journalPageCodec } from "../contracts/codecs.js";
import type { Operation } from "../contracts/types.js";
import { hasProblem } from "../errors.js";
import type { Keyring } from "../secrets/keyring.js";
import { readAuditData } from "./audit.js";
import { AUDIT_STREAM, type Bus, bucketKeys, JOURNAL_STREAM, RESULT_STREAM } from "./bus.js";
import { readStream } from "./read-stream.js";
import { openRecords, REVISED_PLAN, type Records } from "./records.js";
import { auditSubject, journalSubject, resultSubject } from "./subjects.js";
import { digestsIn, referenceOfKey, SECRET_MISSING, Vault } from "./vault.js";

const READS_AT_ONCE = 16;

/** Keeps a value in the vault whose reference only a client holds, so that no record refers to it. */
export async function keepReference(
  { records }: { records: Records },
  reference: string,
  seconds: number,
): Promise<void> {
  const expiresAt = new Date(Date.now() + seconds * 1000).toISOString();
  await records.keptReferences.put(reference, { reference, expiresAt });
}

/** Rolling back a failed install also deletes the record, but can be resumed. Only the audit trail shows a `forget`. */
export async function isForgottenSince(bus: Bus, cluster: string, time: string): Promise<boolean> {
  for await (const message of readStream(bus, AUDIT_STREAM, auditSubject(cluster, "_", "cluster-forgotten"))) {
    if (readAuditData(message.data)?.cluster === cluster && message.json<{ time: string }>().time >= time) return true;
  }
  return false;
}

/** Returns each cluster's operations, the newest first. */
export async function operationsByCluster(records: Records): Promise<Map<string, Operation[]>> {
  const operations = (await records.operations.list()).flatMap(({ operation }) => operation ?? []);
  const byCluster = new Map<string, Operation[]>();
  for (const operation of operations.sort((a, b) => b.startedAt.localeCompare(a.startedAt)))
    byCluster.set(operation.cluster, [...(byCluster.get(operation.cluster) ?? []), operation]);
  return byCluster;
}

/**
 * Returns the operations whose plans still need their secrets: those that have not ended, and each cluster's last one
 * unless it deleted the cluster. A last operation that succeeded counts too, since every look at the cluster would
 * store the same logins again.
 */
async function currentOperations(bus: Bus, records: Records): Promise<Set<string>> {
  const current = new Set((await records.unfinished.list()).flatMap(({ operation }) => operation?.id ?? []));
  for (const [cluster, operations] of await operationsByCluster(records)) {
    const record = await records.clusters.get(cluster);
    const last = record ? operations.find(({ id }) => id === record.lastOperation) : operations[0];
    if (!last) continue;
    const hasSucceeded = last.state === "OPERATION_STATE_SUCCEEDED";
    if (record ? hasSucceeded && record.loginsReplaced : hasSucceeded) continue;
    if (record || !(await isForgottenSince(bus, cluster, last.endedAt))) current.add(last.id);
  }
  return current;
}

export async function journalIds({ manager }: Bus): Promise<string[]> {
  const { state } = await manager.streams.info(JOURNAL_STREAM, { subjects_filter: journalSubject("*") });
  return Object.keys(state.subjects ?? {}).map((subject) => subject.slice(journalSubject("").length));
}

/** Returns the reference of the plan that an operation began with, or an empty text if it has no journal. */
export async function firstPlanOf(bus: Bus, operation: string): Promise<string> {
  for await (const { data } of readStream(bus, JOURNAL_STREAM, journalSubject(operation))) {
    const reference = journalPageCodec.tryDecode(data)?.entries[0]?.header?.planRef;
    if (reference) return reference;
  }
  return "";
}

/**
 * Digests of references. A `followed` value also keeps the values that it refers to. A `shown` value is a plan that is
 * kept only for `op show`.
 */
interface Roots {
  followed: string[];
  shown: string[];
}

async function rootsOfOperation(bus: Bus, records: Records, id: string, isCurrent: boolean): Promise<Roots> {
  const first = digestsIn(await firstPlanOf(bus, id));
  const revised = digestsIn((await records.revisedPlans.get(id))?.reference ?? "");
  const shown = [...first, ...revised];
  if (!isCurrent) return { followed: [], shown };
  const found = new Set(revised);
  // Steps' outputs are in the journal, or on their way there.
  for (const [stream, subject] of [
    [RESULT_STREAM, resultSubject("*", id)],
    [JOURNAL_STREAM, journalSubject(id)],
  ] as const) {
    for await (const { data } of readStream(bus, stream, subject))
      for (const digest of digestsIn(data)) found.add(digest);
  }
  if (revised.length > 0 && revised[0] !== first[0]) found.delete(first[0] ?? "");
  return { followed: [...found], shown };
}

/**
 * Returns the references that can be reached from a record or from an operation that can still run. They are found by
 * their form, in records and values of any type, so a new field or kind of record needs no code here. A value that
 * cannot be decrypted is an error, since it may refer to any other.
 */
export async function secretsInUse(bus: Bus, keyring: Keyring, ignoredRecords?: RegExp): Promise<Set<string>> {
  const [records, limit] = [openRecords(bus), pLimit(READS_AT_ONCE)];
  // Operations are read first, since one that ends meanwhile hands its references to its cluster's record.
  const current = await currentOperations(bus, records);
  const ofOperations = await Promise.all(
    (await journalIds(bus)).map((id) => limit(rootsOfOperation, bus, records, id, current.has(id))),
  );
  const recordKeys = (await bucketKeys(bus, "records", ">")).filter(
    (key) => !key.startsWith(`${REVISED_PLAN}.`) && !ignoredRecords?.test(key),
  );
  const entries = await Promise.all(recordKeys.map((key) => limit(() => bus.buckets.records.get(key))));
  const followed = new Set([
    ...ofOperations.flatMap((roots) => roots.followed),
    ...entries.flatMap((entry) => (entry ? digestsIn(entry.value) : [])),
  ]);

  const stored = new Set((await bucketKeys(bus, "secrets", ">")).flatMap((key) => referenceOfKey(key) ?? []));
  const byDigest = new Map([...stored].map((reference) => [digestsIn(reference)[0], reference]));
  const vault = new Vault(bus.buckets.secrets, keyring);
  // The loop also visits what it adds to the set.
  for (const digest of followed) {
    const reference = byDigest.get(digest);
    if (!reference) continue;
    const value = await vault.fetch(reference).catch((error: unknown) => {
      if (hasProblem(error, SECRET_MISSING)) return "";
      throw error;
    });
    for (const inner of digestsIn(value)) followed.add(inner);
  }
  const kept = [...followed, ...ofOperations.flatMap((roots) => roots.shown)];
  return new Set(kept.flatMap((digest) => byDigest.get(digest) ?? []));
}
