import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { hostOutcomes } from "./describe-operation.js";
import type { Journal } from "./journal.js";

const REMOVED_HOSTS_KEPT = 2_000;

async function write(context: ServiceContext, { id, plan }: Journal, departed: string[]): Promise<void> {
  const { records, vault } = context;
  const { cluster: name, pool, recipeRef } = plan;
  const spec = await vault.get(clusterSpecCodec, plan.specRef);
  const isDeparted = new Set(departed);
  const hosts = spec.hosts.filter(({ address }) => !isDeparted.has(address));
  if (hosts.length === 0) return records.clusters.delete(name);
  const isMember = new Set(hosts.map(({ address }) => address));
  const removed = new Set([...((await records.clusters.get(name))?.removedHosts ?? []), ...departed]);
  const removedHosts = [...removed].filter((address) => !isMember.has(address)).slice(-REMOVED_HOSTS_KEPT);
  const specRef = await vault.put(pool, clusterSpecCodec, { ...spec, hosts });
  await records.clusters.put(name, { name, pool, specRef, recipeRef, removedHosts, lastOperation: id });
}

/** Before any host changes, so that whatever an interrupted run leaves can be found and deleted. */
export function recordStart(context: ServiceContext, journal: Journal): Promise<void> {
  return write(context, journal, []);
}

export async function recordEnd(context: ServiceContext, journal: Journal): Promise<void> {
  const { plan } = journal;
  const leaving = new Set(plan.leavingHosts);
  const departed = hostOutcomes(journal)
    .filter(({ address, state, rolledBack }) => rolledBack || (leaving.has(address) && state.endsWith("SUCCEEDED")))
    .map(({ address }) => address);
  if (departed.length === 0) return;
  // The next machine at such an address may well be another one.
  await Promise.all(departed.map((address) => context.records.hostKeys(plan.pool).delete(address)));
  await write(context, journal, departed);
}
