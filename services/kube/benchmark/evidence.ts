// Reads what the controls are judged by: running processes, files' modes, and each kubelet's own account of its settings.
import type { V1Namespace } from "@kubernetes/client-node";
import { certificatesIn } from "../../../lib/cluster/authority.js";
import { type Document, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import type { Host, Node } from "../../../lib/contracts/types.js";
import { codeOf, SlipwayError } from "../../../lib/errors.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { readFromHost } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { allItems, reasonOf } from "../access/kubernetes-api.js";
import { faultOf, KUBELET_PORT, servedCertificate } from "../hardening/kubelet-certificate.js";

export type Flags = Record<string, string>;

export interface FileMode {
  path: string;
  mode: number;
  owner: string;
}

export interface HostEvidence {
  /** The flags of each component that runs. */
  flags: Record<string, Flags>;
  /** By the kinds that read-node.sh gives them. */
  files: Record<string, FileMode[]>;
  /** The files that some flags name, by the flag. They may hold keys. */
  contents: Record<string, string>;
  /** The addresses on which kube-proxy serves its metrics. */
  proxyMetrics: string[];
}

/** Evidence that could not be read. */
export class Unread {
  constructor(readonly reason: string) {}
}

export interface NodeEvidence {
  address: string;
  isMaster: boolean;
  host: HostEvidence | Unread;
  kubelet: Document | Unread;
  /** What is wrong with the certificate that the kubelet shows, or an empty text. */
  servingFault: string | Unread;
}

export interface ClusterEvidence {
  nodes: NodeEvidence[];
  minor: number;
  namespaces: { name: string; labels: Record<string, string> }[];
  /** Each subject that is bound to cluster-admin, as `Kind name`. */
  administrators: string[];
  /** The namespaces that have a NetworkPolicy. */
  withPolicies: string[];
  /** The namespaces whose default service account mounts its token into pods. */
  withMountedDefaults: string[];
  hasPodsInDefault: boolean;
}

export function parseFlags(words: string[]): Flags {
  const entries = words.flatMap((word, index): [string, string][] => {
    const [, name, value] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    const next = words[index + 1] ?? "";
    return name ? [[name, value ?? (next && !next.startsWith("-") ? next : "true")]] : [];
  });
  // These flags are lists, to which each repetition adds.
  const joined = (name: string): string => entries.flatMap(([each, value]) => (each === name ? value : [])).join();
  const isList = (name: string): boolean =>
    /^(feature-gates|(en|dis)able-admission-plugins|authorization-mode)$/.test(name);
  return Object.fromEntries(entries.map(([name, value]) => [name, isList(name) ? joined(name) : value]));
}

export function parseHostEvidence(output: string): HostEvidence {
  const decoded = (name: string): [string, string][] =>
    [...output.matchAll(new RegExp(`^${name}=(\\S+) (\\S*)$`, "gm"))].map(([, key = "", data = ""]) => [
      key,
      Buffer.from(data, "base64").toString(),
    ]);
  const files: HostEvidence["files"] = {};
  for (const [, kind = "", mode = "", owner = "", path = ""] of output.matchAll(/^file=(\S+) (\d+) (\S+) (.+)$/gm))
    files[kind] = [...(files[kind] ?? []), { path, mode: Number.parseInt(mode, 8), owner }];
  return {
    flags: Object.fromEntries(decoded("command").map(([name, line]) => [name, parseFlags(line.split("\0"))])),
    files,
    contents: Object.fromEntries(decoded("content")),
    proxyMetrics: [...output.matchAll(/^proxy-metrics=(.+):\d+$/gm)].map(([, address = ""]) => address),
  };
}

const unread =
  (what: string) =>
  (error: unknown): Unread => {
    const cause = error instanceof SlipwayError ? error.problems[0]?.message : reasonOf(error);
    return new Unread(`${what} could not be read: ${cause || codeOf(error)}`);
  };

async function readKubelet({ core }: ClusterApi, name: string): Promise<Document> {
  const answer: unknown = await core.connectGetNodeProxyWithPath({ name, path: "configz" });
  return mapAt(typeof answer === "string" ? JSON.parse(answer) : answer, "kubeletconfig");
}

/** `member` is undefined for a node that Slipway did not join, and so does not log in to. */
export async function readNode(api: ClusterApi, node: Node, member: Host | undefined): Promise<NodeEvidence> {
  const { address, name, controlPlane: isMaster } = node;
  const kubelet = await readKubelet(api, name).catch(unread("the kubelet's settings"));
  const foreign = new Unread("Slipway did not join this node, and does not log in to it");
  if (!member) return { address, isMaster, kubelet, host: foreign, servingFault: foreign };
  const place = { ...api.gateway, host: member };
  const script = { title: "reading the node's settings", text: renderScript("services/kube/benchmark/read-node.sh") };
  const host = await readFromHost(place, script).then(parseHostEvidence, unread("the host"));
  if (host instanceof Unread) return { address, isMaster, kubelet, host, servingFault: host };
  const trusted = certificatesIn(Buffer.from(api.caData, "base64").toString());
  const port = (!(kubelet instanceof Unread) && Number(kubelet.port)) || KUBELET_PORT;
  const servingFault = await servedCertificate(place, port).then(
    (served) => faultOf(served, trusted, address) ?? "",
    unread("the kubelet's certificate"),
  );
  return { address, isMaster, kubelet, host, servingFault };
}

export async function readObjects(api: ClusterApi): Promise<Omit<ClusterEvidence, "nodes" | "minor">> {
  const { core, rbac, networking } = api;
  const [namespaces, bindings, policies, accounts, pods] = await Promise.all([
    allItems<V1Namespace>((page) => core.listNamespace(page)),
    allItems((page) => rbac.listClusterRoleBinding(page)),
    allItems((page) => networking.listNetworkPolicyForAllNamespaces(page)),
    allItems((page) => core.listServiceAccountForAllNamespaces({ ...page, fieldSelector: "metadata.name=default" })),
    core.listNamespacedPod({ namespace: "default", limit: 1 }),
  ]);
  const namespacesOf = (objects: { metadata?: { namespace?: string } }[]): string[] =>
    objects.flatMap(({ metadata }) => metadata?.namespace ?? []);
  return {
    namespaces: namespaces.map(({ metadata }) => ({ name: metadata?.name ?? "", labels: metadata?.labels ?? {} })),
    administrators: bindings
      .filter(({ roleRef }) => roleRef.name === "cluster-admin")
      .flatMap(({ subjects = [] }) => subjects)
      .map(({ kind, namespace, name }) => `${kind} ${namespace ? `${namespace}/` : ""}${name}`),
    withPolicies: namespacesOf(policies),
    withMountedDefaults: namespacesOf(accounts.filter((each) => each.automountServiceAccountToken !== false)),
    hasPodsInDefault: pods.items.length > 0,
  };
}
