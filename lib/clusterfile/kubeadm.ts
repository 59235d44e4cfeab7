import { atMostOne, sortByKind } from "./documents.js";
import type { Field } from "./field.js";
import { checkKubeadmFields } from "./kubeadm-fields.js";
import type { Report } from "./report.js";
import type { KubeadmSettings } from "./v1-cluster.js";
import { readYaml } from "./yaml/read-yaml.js";
import { renderJson } from "./yaml/render-json.js";

export const kubeadmKinds = [
  "InitConfiguration",
  "ClusterConfiguration",
  "JoinConfiguration",
  "KubeletConfiguration",
  "KubeProxyConfiguration",
] as const;
export type KubeadmKind = (typeof kubeadmKinds)[number];

/** kubeadm wants text throughout these, and refuses a bare `30` or `true` there. */
const textKeys: ReadonlySet<string> = new Set([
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

/** JSON by kind. The fields are kubeadm's to judge, so all of them pass through. */
export function readKubeadmDocuments(
  documentsOf: (kind: KubeadmKind) => Field[],
  { warn } = { warn: true },
): Record<string, string> {
  const json: Record<string, string> = {};
  for (const kind of kubeadmKinds) {
    const document = atMostOne(documentsOf(kind), kind);
    if (document && warn) checkKubeadmFields(kind, document);
    if (document?.node) json[kind] = renderJson(document.node, textKeys);
  }
  return json;
}

/** An image's `etc/kubeadm.yml`. */
export function parseKubeadmFile(text: string, report: Report): Record<string, string> {
  return readKubeadmDocuments(sortByKind(readYaml(text, report).documents, kubeadmKinds, report), { warn: false });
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
