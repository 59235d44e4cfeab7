import type { V1Container } from "@kubernetes/client-node";
import { parseMetadAddress } from "../../../../lib/cluster/storage-goal.js";
import type { StorageAccess } from "../../../../lib/contracts/types.js";
import { badInput } from "../../../../lib/errors.js";
import { FORBIDDEN, NOT_FOUND, unlessStatus } from "../../access/kubernetes-api.js";
import type { Database, Operator, Store } from "../database/database.js";
import { routesTo } from "../database/routes.js";
import type { Workload } from "../database/workload.js";
import { MetadClient, type MetadOptions } from "./metad-client.js";
import { DELETION_MARK, NebulaCluster } from "./nebula-cluster.js";
import { NebulaStore } from "./nebula-store.js";

const wordsOf = ({ command = [], args = [] }: V1Container): string => [...command, ...args].join(" ");

const mentionsStoraged = (container: V1Container): boolean =>
  /nebula-storaged/.test(`${container.image} ${wordsOf(container)}`);

/** Returns the last value of a flag in this text, with the given shell or Kubernetes variables expanded. */
export function flagIn(text: string, flag: string, variables: Record<string, string> = {}): string | undefined {
  const settings = text
    .replace(/^\s*#.*$/gm, "")
    .matchAll(new RegExp(`(?:^|[\\s"'])--?${flag}(?:(?:=| +(?!-))(\\S*)|(?![^\\s"']))`, "g"));
  const last = [...settings].at(-1);
  const value = last && (last[1] ?? "true").replace(/["';]/g, "");
  return value?.replace(
    /\$(?:[({](\w+)[)}]|(\w+))/g,
    (whole, enclosed?: string, bare?: string) => variables[enclosed ?? bare ?? ""] ?? whole,
  );
}

/** Looks flags up on storaged's command line, and then in the ConfigMaps that it mounts. */
async function readStoragedFlags({ api, set, namespace }: Workload): Promise<(flag: string) => string | undefined> {
  const { containers = [], volumes = [] } = set.spec?.template.spec ?? {};
  const container = containers.find(mentionsStoraged) ?? containers[0] ?? { name: "" };
  const variables: Record<string, string> = {};
  for (const { name, value, valueFrom } of container.env ?? []) {
    const known = valueFrom?.fieldRef?.fieldPath === "metadata.namespace" ? namespace : value;
    if (known !== undefined) variables[name] = known;
  }
  const files: [string, string][] = [];
  for (const { name, configMap } of volumes) {
    if (!configMap?.name || !container.volumeMounts?.some((mount) => mount.name === name)) continue;
    const reading = unlessStatus(NOT_FOUND, api.core.readNamespacedConfigMap({ namespace, name: configMap.name }));
    files.push(...Object.entries((await unlessStatus(FORBIDDEN, reading))?.data ?? {}));
  }
  const own = files.filter(([name]) => !/graphd|metad/.test(name)).map(([, content]) => content);
  return (flag) => flagIn([...own, wordsOf(container)].join("\n"), flag, variables);
}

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
