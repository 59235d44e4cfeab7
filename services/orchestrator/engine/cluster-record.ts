import { isSpare } from "../../../lib/cluster/node-settings.js";
import { clusterSpecCodec, hostAccessCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { hasTrait } from "../../../lib/contracts/phases.js";
import type { Plan } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { addressesOf } from "../cluster/observed.js";
import { hostOutcomes } from "./catalogue.js";
import type { ClusterLease } from "./cluster-lease.js";
import type { Journal } from "./journal/journal.js";
import { stepId } from "./journal/progress.js";

const REMOVED_HOSTS_KEPT = 2_000;

const upgradeEndIn = ({ plan }: Journal): number =>
  plan.stages.findIndex(({ phase }) => hasTrait(phase, "commitsImage"));

/** The record names the new image only once the cluster does. */
const isUpgrading = (journal: Journal): boolean =>
  upgradeEndIn(journal) >= 0 && !journal.progress.succeeded.has(stepId(upgradeEndIn(journal), "", false));

async function write(
  context: ServiceContext,
  journal: Journal,
  lease: ClusterLease,
  departed: string[],
): Promise<void> {
  const { records, vault } = context;
  const { id: lastOperation, plan } = journal;
  const { cluster: name, pool } = plan;
  const spec = await vault.get(clusterSpecCodec, plan.specRef);
  const isDeparted = new Set(departed);
  const hosts = spec.hosts.filter(({ address }) => !isDeparted.has(address));
  const isMember = new Set(addressesOf(hosts));
  await records.clusters.update(name, async (earlier) => {
    const recipeRef = earlier && isUpgrading(journal) ? earlier.recipeRef : plan.recipeRef;
    const { image } = await vault.get(recipeCodec, recipeRef);
    const specRef = await vault.put(pool, clusterSpecCodec, { ...spec, image, hosts });
    // Confirming between the read and the write means that a successor's write comes later, or makes this one fail.
    await lease.confirm();
    const loginsReplaced = earlier?.lastOperation === lastOperation && earlier.loginsReplaced;
    if (plan.keepsRecord) return earlier && { ...earlier, lastOperation, loginsReplaced };
    if (hosts.length === 0) return undefined;
    const removed = new Set([...(earlier?.removedHosts ?? []), ...departed]);
    const removedHosts = [...removed].filter((address) => !isMember.has(address)).slice(-REMOVED_HOSTS_KEPT);
    const accessOf = (address: string): string =>
      plan.hosts[address]?.accessRef ?? earlier?.removedAccess[address] ?? "";
    const removedAccess = Object.fromEntries(removedHosts.map((address) => [address, accessOf(address)]));
    const listed = new Set([...(earlier?.listedHosts ?? []), ...plan.listedHosts]);
    const listedHosts = [...listed].filter((address) => isMember.has(address));
    const { clusterId } = plan;
    const appliedFiles = plan.appliedFiles.length > 0 ? plan.appliedFiles : (earlier?.appliedFiles ?? []);
    const membership = { removedHosts, removedAccess, listedHosts, appliedFiles };
    return { name, clusterId, pool, specRef, recipeRef, ...membership, lastOperation, loginsReplaced };
  });
}

/** Writes the record before any host changes, so that whatever an interrupted run leaves can be found and deleted. */
export function recordStart(context: ServiceContext, journal: Journal, lease: ClusterLease): Promise<void> {
  return write(context, journal, lease, []);
}

export async function recordEnd(context: ServiceContext, journal: Journal, lease: ClusterLease): Promise<void> {
  const { plan } = journal;
  const leaving = new Set(plan.leavingHosts);
  const departed = hostOutcomes(journal)
    .filter(({ address, state, rolledBack }) => rolledBack || (leaving.has(address) && state.endsWith("SUCCEEDED")))
    .map(({ address }) => address);
  if (departed.length === 0 && upgradeEndIn(journal) < 0) return;
  const staysOnRecord = (address: string): boolean =>
    !leaving.has(address) && isSpare(plan.hosts[address] ?? { roles: [] });
  const forgotten = departed.filter((address) => !staysOnRecord(address));
  await write(context, journal, lease, forgotten);
  // The host keys are forgotten, since the next machine at such an address may be another one.
  await Promise.all(departed.map((address) => context.records.hostKeys(plan.pool).delete(address)));
}

/** The plan of an operation that is to be resumed, with the logins that `set-login` has put on record since. */
export async function withRecordedLogins(context: ServiceContext, { id, plan }: Journal): Promise<Plan> {
  const { records, vault } = context;
  const record = await records.clusters.get(plan.cluster);
  if (!record?.loginsReplaced || record.lastOperation !== id) return plan;
  const recorded = await vault.get(clusterSpecCodec, record.specRef);
  const logins = new Map(recorded.hosts.map(({ address, ssh }) => [address, ssh]));
  const hosts = { ...plan.hosts };
  for (const host of Object.values(plan.hosts)) {
    const { address } = host;
    const removed = record.removedAccess[address];
    if (removed && !logins.has(address)) logins.set(address, (await vault.get(hostAccessCodec, removed)).ssh);
    const access = await vault.get(hostAccessCodec, host.accessRef);
    const accessRef = await vault.put(plan.pool, hostAccessCodec, {
      ...access,
      ssh: logins.get(address) ?? access.ssh,
    });
    hosts[address] = { ...host, accessRef };
  }
  const planned = await vault.get(clusterSpecCodec, plan.specRef);
  const spec = {
    ...{ ...planned, ssh: recorded.ssh, sshAsWritten: recorded.sshAsWritten },
    hosts: planned.hosts.map((host) => ({ ...host, ssh: logins.get(host.address) ?? host.ssh })),
  };
  return { ...plan, hosts, specRef: await vault.put(plan.pool, clusterSpecCodec, spec) };
}
