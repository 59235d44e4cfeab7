import { clusterSpecCodec, hostAccessCodec } from "../../../lib/contracts/codecs.js";
import type { Plan } from "../../../lib/contracts/types.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Journal } from "../journal/journal.js";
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
