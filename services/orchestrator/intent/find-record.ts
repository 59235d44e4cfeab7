import type { ClusterRecord } from "../../../lib/contracts/types.js";
import { badInput, notFound } from "../../../lib/errors/slipway-error.js";
import type { Records } from "../../../lib/state/records.js";

export async function clusterNames(records: Records): Promise<string[]> {
  return (await records.clusters.list()).map(({ name }) => name).sort();
}

/** An empty name means the only cluster. */
export async function findRecord(records: Records, name: string): Promise<ClusterRecord> {
  const names = await clusterNames(records);
  if (!name && names.length > 1) {
    const message = `there are several clusters: ${names.join(", ")}`;
    throw badInput({ code: "CLUSTER_NOT_NAMED", message, next: "choose one with --cluster" });
  }
  const record = await records.clusters.get(name || (names[0] ?? ""));
  if (record) return record;
  throw notFound({
    code: "CLUSTER_NOT_FOUND",
    message: name ? `there is no record of a cluster named ${name}` : "there is no record of any cluster",
    next: `${names.length > 0 ? `choose one of ${names.join(", ")}, or ` : ""}give its Clusterfile with -f; \`slipway apply -f FILE\` makes the record`,
  });
}
