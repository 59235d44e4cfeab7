import { parseMetadAddress } from "../../../../lib/cluster/storage-goal.js";
import type { StorageAccess } from "../../../../lib/contracts/types.js";
import { badInput } from "../../../../lib/errors.js";
import type { Database, Operator, Store } from "../database/database.js";
import { routesTo } from "../database/routes.js";
import type { Workload } from "../database/workload.js";
import { MetadClient, type MetadOptions } from "./metad-client.js";
import { DELETION_MARK, NebulaCluster } from "./nebula-cluster.js";
import { NebulaStore } from "./nebula-store.js";
import { mentionsStoraged, readStoragedFlags } from "./storaged-flags.js";

async function optionsFor(
  workload: Workload,
  access: StorageAccess,
  operator: NebulaCluster | undefined,
): Promise<MetadOptions> {
  const { api, namespace, title } = workload;
  const flag = await readStoragedFlags(workload);
  const isGiven = access.metad.length > 0;
  const spelled = isGiven ? access.metad : (flag("meta_server_addrs")?.split(",") ?? []);
  const addresses = spelled.flatMap((each) => parseMetadAddress(each) ?? []);
  if (addresses.length === 0) {
    const message = `${title} has no --meta_server_addrs that can be read${spelled.length > 0 ? `: ${spelled.join()}` : ""}`;
    throw badInput({ code: "METAD_UNKNOWN", message, next: "give metad's address with --metad" });
  }
  const needsTls = ["enable_ssl", "enable_meta_ssl"].some((name) => flag(name) === "true");
  const tls = access.metadTls ?? (needsTls ? await operator?.tls() : undefined);
  if (needsTls && !tls) {
    const message = `${title} speaks TLS to metad`;
    throw badInput({ code: "METAD_NEEDS_TLS", message, next: "give --metad-ca FILE, or --metad-insecure" });
  }
  return { addresses, tls, routesTo: (address) => routesTo(api, address, { namespace, mayDial: isGiven }) };
}

export const nebulaGraph: Database = {
  name: "NebulaGraph",
  advice: "for NebulaGraph, name storaged's StatefulSet, and if this is it, add --metad",
  deletionMarks: [DELETION_MARK],
  statefulSetOf: (resource) => `${resource}-storaged`,

  runsIn({ metadata, spec }, access): boolean {
    const labels = { ...metadata?.labels, ...spec?.template.metadata?.labels };
    const containers = spec?.template.spec?.containers ?? [];
    const isCalledStoraged = [
      metadata?.name,
      labels["app.kubernetes.io/component"],
      ...containers.map(({ name }) => name),
    ].some((name) => name?.includes("storaged"));
    const isNebula =
      labels["app.kubernetes.io/name"] === "nebula-graph" || JSON.stringify(containers).includes("meta_server_addrs");
    return Boolean(access?.metad.length) || containers.some(mentionsStoraged) || (isCalledStoraged && isNebula);
  },

  async open(workload, access): Promise<{ store: Store; operator: Operator | undefined }> {
    const operator = NebulaCluster.owning(workload);
    const store = new NebulaStore(new MetadClient(await optionsFor(workload, access, operator)), workload);
    try {
      await store.checkVersion();
      return { store, operator };
    } catch (error) {
      store.close();
      throw error;
    }
  },
};
