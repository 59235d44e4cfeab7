import { notPermitted } from "../../../lib/config/access-scope.js";
import { show } from "../../../lib/messages.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

/** Names are shared by all pools, so one that is on record must be within reach there too. */
export async function requireCluster(
  { accessScope, records }: ServiceContext,
  name: string,
  pool: string,
): Promise<void> {
  const recorded = accessScope.isUnlimited ? undefined : await records.clusters.get(name);
  if (!accessScope.hasCluster(name, pool) || !accessScope.hasCluster(name, recorded?.pool ?? pool))
    throw notPermitted(`use the cluster name ${show(name)} in the agent pool ${pool}`);
}
