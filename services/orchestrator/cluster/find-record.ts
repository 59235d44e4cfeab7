import { randomUUID } from "node:crypto";
import { notPermitted } from "../../../lib/config/access-scope.js";
import type { ClusterRecord, Installation } from "../../../lib/contracts/types.js";
import { badInput, notFound } from "../../../lib/errors.js";
import { show } from "../../../lib/messages.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

export async function clusterNames({ records, accessScope }: ServiceContext): Promise<string[]> {
  const visible = (await records.clusters.list()).filter(({ name, pool }) => accessScope.hasCluster(name, pool));
  return visible.map(({ name }) => name).sort();
}

/** An empty name means the only cluster. A cluster outside the caller's access scope is reported as absent. */
export async function findRecord(context: ServiceContext, name: string): Promise<ClusterRecord> {
  const names = await clusterNames(context);
  if (!name && names.length > 1) {
    const message = `there are several clusters: ${names.join(", ")}`;
    throw badInput({ code: "CLUSTER_NOT_NAMED", message, next: "choose one with --cluster" });
  }
  const record = await context.records.clusters.get(name || (names[0] ?? ""));
  if (record && context.accessScope.hasCluster(record.name, record.pool)) return record;
  throw notFound({
    code: "CLUSTER_NOT_FOUND",
    message: name ? `there is no record of a cluster named ${name}` : "there is no record of any cluster",
    next: `${names.length > 0 ? `choose one of ${names.join(", ")}, or ` : ""}give its Clusterfile with -f; \`slipway apply -f FILE\` makes the record`,
  });
}

/** All pools share one namespace of cluster names, so a recorded cluster's pool must be in the caller's scope too. */
export async function requireCluster(
  { accessScope, records }: ServiceContext,
  name: string,
  pool: string,
): Promise<void> {
  const recorded = accessScope.isUnlimited ? undefined : await records.clusters.get(name);
  if (!accessScope.hasCluster(name, pool) || !accessScope.hasCluster(name, recorded?.pool ?? pool))
    throw notPermitted(`use the cluster name ${show(name)} in the agent pool ${pool}`);
}

export const installationRecord = ({ records }: ServiceContext): Promise<Installation> =>
  records.installation.getOrCreate("this", { id: randomUUID(), earlier: [] });

export async function installationOf(context: ServiceContext): Promise<string> {
  return (await installationRecord(context)).id;
}

/** The name under which this installation locks a cluster's masters and its database. */
export const lockHolderOf = async (context: ServiceContext, cluster: string): Promise<string> =>
  `${await installationOf(context)}/${cluster}`;
