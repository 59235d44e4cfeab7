import type { ClusterRecord } from "../../../lib/contracts/types.js";
import { badInput, notFound } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

export async function clusterNames({ records, accessScope }: ServiceContext): Promise<string[]> {
  const visible = (await records.clusters.list()).filter(({ name, pool }) => accessScope.hasCluster(name, pool));
  return visible.map(({ name }) => name).sort();
}

/** An empty name means the only cluster. One that is out of reach looks as if it were not there. */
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
