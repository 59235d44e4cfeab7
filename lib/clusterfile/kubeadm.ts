import type { Document } from "../cluster/kubeadm-settings.js";
import { atMostOne, sortByKind } from "./documents.js";
import type { Field } from "./field.js";
import { PLACEHOLDER } from "./placeholders.js";
import type { Report } from "./report.js";
import { type ClusterSettings, describeFault, partialKubeletFaults, settingFaults } from "./settings/check-settings.js";
import type { Fault, Path } from "./settings/shapes.js";
import { readYaml } from "./yaml/read-yaml.js";
import { renderJson } from "./yaml/render.js";
import type { YamlNode } from "./yaml/tree.js";

export const SET_BY_SLIPWAY: Record<string, string[]> = {
  InitConfiguration: ["bootstrapTokens", "localAPIEndpoint", "nodeRegistration.name", "nodeRegistration.criSocket"],
  JoinConfiguration: [
    ...["discovery.bootstrapToken", "discovery.file", "discovery.tlsBootstrapToken", "controlPlane"],
    ...["nodeRegistration.name", "nodeRegistration.criSocket"],
  ],
};

export const kubeadmKinds = [
  "InitConfiguration",
  "ClusterConfiguration",
  "JoinConfiguration",
  "KubeletConfiguration",
  "KubeProxyConfiguration",
] as const;
export type KubeadmKind = (typeof kubeadmKinds)[number];

/** kubeadm expects strings everywhere below these keys, and refuses an unquoted `30` or `true` there. */
export const textKeys: ReadonlySet<string> = new Set([
  "extraArgs",
  "kubeletExtraArgs",
  "extraEnvs",
  "kubernetesVersion",
  "clusterName",
  "imageTag",
  "name",
  "token",
  "certificateKey",
  "certSANs",
  "serverCertSANs",
  "peerCertSANs",
  "ignorePreflightErrors",
  "taints",
  "registerWithTaints",
  "kubeReserved",
  "systemReserved",
  "reservedSystemCPUs",
  "containerLogMaxSize",
  "evictionHard",
  "evictionSoft",
  "evictionMinimumReclaim",
  "cpuManagerPolicyOptions",
  "topologyManagerPolicyOptions",
]);

/** Returns each kind's document as JSON. Every field is passed on, since a newer Kubernetes may know it. */
export function readKubeadmDocuments(documentsOf: (kind: KubeadmKind) => Field[]): Record<string, string> {
  const json: Record<string, string> = {};
  for (const kind of kubeadmKinds) {
    const document = atMostOne(documentsOf(kind), kind);
    if (document?.node) json[kind] = renderJson(document.node, textKeys);
  }
  return json;
}

/** Parses an image's `etc/kubeadm.yml`. */
export function parseKubeadmFile(text: string, report: Report): Record<string, string> {
  return readKubeadmDocuments(sortByKind(readYaml(text, report).documents, kubeadmKinds, report));
}

/** Follows a path as far as the file has it. The node is undefined if the file does not have all of it. */
function follow(start: Field, path: Path): { line: number; node: YamlNode | undefined } {
  let { line, node } = start;
  for (const part of path) {
    const entry = node?.kind === "map" ? node.entries.get(String(part)) : undefined;
    node = node?.kind === "list" ? node.items[Number(part)] : entry?.value;
    line = (entry?.key ?? node)?.line ?? line;
  }
  return { line, node };
}

/** Returns the line of a fault, or undefined if the value is a secret's placeholder, which `validate` leaves unfilled. */
function lineOf(document: Field, { path, related, code }: Fault): number | undefined {
  const own = follow(document, path);
  if (code !== "WRONG_TYPE" && own.node?.kind === "scalar" && own.node.text.search(PLACEHOLDER) >= 0) return undefined;
  const other = related && follow(document, related);
  return !own.node && other?.node ? other.line : own.line;
}

/** Reports the values that kubeadm, the kubelet or kube-proxy would refuse, and the fields that they would skip. */
export function checkKubeadmDocuments(
  settings: ClusterSettings,
  documentsOf: (kind: KubeadmKind) => Field[],
  cluster: Field | undefined,
): void {
  const documents = new Map<string, Field | undefined>(kubeadmKinds.map((kind) => [kind, documentsOf(kind)[0]]));
  for (const fault of settingFaults(settings)) {
    // A Cluster of sealer's v1 format has ranges and names of its own, which need no ClusterConfiguration.
    const document = documents.get(fault.kind) ?? cluster?.peek("spec").peek("network");
    const line = document && lineOf(document, fault);
    if (!document || line === undefined) continue;
    const finding = { code: fault.code, message: describeFault(fault.kind, fault), next: fault.next };
    document.report[fault.mayBeNewer ? "warn" : "mistake"](line, finding);
  }
  for (const [kind, paths] of Object.entries(SET_BY_SLIPWAY)) {
    for (const path of paths) {
      const field = path.split(".").reduce((parent, name) => parent?.peek(name), documents.get(kind));
      // sealer saves an unset one as an empty map.
      const isEmpty = field?.scalar === "" || (field?.node?.kind === "map" && field.node.entries.size === 0);
      if (field?.given && !isEmpty)
        field.warn("NO_EFFECT", "has no effect: Slipway sets it for each host", "remove it");
    }
  }
}

/** Reads and checks a part of a KubeletConfiguration, at any place in the file. An absent field gives no settings. */
export function readKubeletSettings(field: Field): Document {
  if (field.entries().length === 0 || !field.node) return {};
  const document: Document = JSON.parse(renderJson(field.node, textKeys));
  for (const fault of partialKubeletFaults(document)) {
    const line = lineOf(field, fault);
    const finding = { code: fault.code, message: describeFault(field.path, fault), next: fault.next };
    if (line !== undefined) field.report[fault.mayBeNewer ? "warn" : "error"](line, finding);
  }
  return document;
}

/** What the Cluster says that belongs in kubeadm's ClusterConfiguration. */
export interface KubeadmSettings {
  networking: Record<string, string>;
  certSANs: string[];
}

/** A ClusterConfiguration in the file overrules the Cluster's ranges, and adds to its names. */
export function withClusterSettings(
  documents: Record<string, string>,
  { networking, certSANs }: KubeadmSettings = { networking: {}, certSANs: [] },
): Record<string, string> {
  if (Object.keys(networking).length + certSANs.length === 0) return documents;
  const own = JSON.parse(documents.ClusterConfiguration ?? "{}");
  const merged = {
    kind: "ClusterConfiguration",
    ...own,
    networking: { ...networking, ...own.networking },
    apiServer: { ...own.apiServer, certSANs: [...new Set([certSANs, own.apiServer?.certSANs ?? []].flat())] },
  };
  return { ...documents, ClusterConfiguration: JSON.stringify(merged) };
}
