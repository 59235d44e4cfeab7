import { isDeepStrictEqual } from "node:util";
import { isScalar, visit, Document as YamlDocument } from "yaml";
import type { Document } from "../../lib/cluster/kubeadm-settings.js";
import { isNodeName } from "../../lib/cluster/node-settings.js";
import { type KubeadmKind, kubeadmKinds } from "../../lib/clusterfile/kubeadm.js";
import { clusterAddressOf, type ImportedCluster, type ImportedHost, mergeInto } from "./imported-cluster.js";
import { withSecretsReplaced } from "./settle-settings.js";

const API_VERSIONS: Partial<Record<KubeadmKind, string>> = {
  KubeletConfiguration: "kubelet.config.k8s.io/v1beta1",
  KubeProxyConfiguration: "kubeproxy.config.k8s.io/v1alpha1",
};
const LONGEST_INLINE_LIST = 80;

const withoutEmpty = (document: object): Document => mergeInto({}, { ...document });

/** Returns the entries that all documents have in common, and what is left of each. */
function splitShared(documents: Document[]): { shared: Document; own: Document[] } {
  const isShared = ([key, value]: [string, unknown]): boolean =>
    documents.every((each) => isDeepStrictEqual(each[key], value));
  const shared = Object.fromEntries(Object.entries(documents[0] ?? {}).filter(isShared));
  const own = documents.map((each) =>
    Object.fromEntries(Object.entries(each).filter(([key]) => !Object.hasOwn(shared, key))),
  );
  return { shared, own };
}

/** Hosts with equal settings share an entry. */
function hostEntries(hosts: ImportedHost[], logins: Document[], configs: Document[]): Document[] {
  const entries = new Map<string, { ips: string[]; privateIps: string[] }>();
  for (const [index, host] of hosts.entries()) {
    const { sshAddress, isMaster, runsWorkloads, labels, taints } = host;
    const roles = [...(isMaster ? ["master"] : []), ...(runsWorkloads ? ["node"] : [])];
    const settings = { roles, labels, taints, ssh: logins[index], hostConfig: configs[index] };
    const hasTwo = clusterAddressOf(host) !== sshAddress;
    const key = JSON.stringify([hasTwo, settings]);
    const entry = entries.get(key) ?? { ips: [], privateIps: [], ...withoutEmpty(settings) };
    entry.ips.push(sshAddress);
    if (hasTwo) entry.privateIps.push(clusterAddressOf(host));
    entries.set(key, entry);
  }
  // Hosts behind one address are told apart by their ports, so `ips` may repeat.
  return [...entries.values()].map((entry) => ({ ...entry, privateIps: entry.privateIps[0] && entry.privateIps }));
}

function hostnamePlugin(hosts: ImportedHost[]): Document[] {
  const lines = hosts.flatMap((host) => {
    const name = host.hostname?.toLowerCase();
    if (name && isNodeName(name)) return `${clusterAddressOf(host)} ${name}\n`;
    const what = `${clusterAddressOf(host)} has a name that no Node may have, so the host keeps its own`;
    if (name) host.place?.file.note({ path: "", line: host.place.line }, what, "give each host a name of its own");
    return [];
  });
  const spec = { type: "HOSTNAME", data: lines.join("") };
  return lines.length > 0
    ? [{ apiVersion: "sealer.io/v1", kind: "Plugin", metadata: { name: "hostnames" }, spec }]
    : [];
}

/** YAML 1.1 has the most words that need quotes, such as `no` and `12:30`. */
function render(value: Document): string {
  const document = new YamlDocument(value, { version: "1.1", aliasDuplicateObjects: false });
  visit(document, {
    Seq: (_key, list) => {
      list.flow = list.items.every(isScalar) && list.items.join(", ").length <= LONGEST_INLINE_LIST;
    },
  });
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

export function writeClusterfile(cluster: ImportedCluster, image: string): string {
  const { name, hosts, virtualIp, hostAliases } = cluster;
  const secrets = new Set<string>();
  const hidden = (document: Document = {}): Document => withoutEmpty(withSecretsReplaced(document, cluster, secrets));
  const logins = splitShared(
    hosts.map(({ login }) => withoutEmpty({ ...login, bastion: login.bastion?.map(withoutEmpty) })),
  );
  const configs = splitShared(hosts.map(({ hostConfig }) => hidden(hostConfig)));
  const hostConfig = { ...hidden(cluster.hostConfig), ...configs.shared };
  const kubeadm = kubeadmKinds.flatMap((kind) => {
    const settings = hidden(cluster.kubeadm.get(kind));
    const apiVersion = API_VERSIONS[kind] ?? "kubeadm.k8s.io/v1beta3";
    return Object.keys(settings).length > 0 ? [{ apiVersion, kind, ...settings }] : [];
  });
  const spec = withoutEmpty({
    ...{ image, secrets: [...secrets], ssh: logins.shared, api: { virtualIp }, hostAliases, hostConfig },
    ...{ env: cluster.env, registry: { localRegistry: cluster.registry } },
    hosts: hostEntries(hosts, logins.own, configs.own),
  });
  const first = { apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name }, spec };
  return [first, ...kubeadm, ...hostnamePlugin(hosts)].map(render).join("---\n");
}
