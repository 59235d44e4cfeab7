import { show, suggest } from "../messages.js";
import { atMostOne, sortByKind } from "./documents.js";
import { Field } from "./field.js";
import type { Report } from "./report.js";
import type { KubeadmSettings } from "./v1-cluster.js";
import { readYaml } from "./yaml/read-yaml.js";
import { renderJson } from "./yaml/render.js";

const COMPONENT = "extraArgs extraVolumes extraEnvs";
const REGISTRATION = "name criSocket taints kubeletExtraArgs ignorePreflightErrors imagePullPolicy imagePullSerial";

/** The fields of kubeadm's v1beta3 and v1beta4, by the path of the map that holds them. */
const FIELDS: Record<string, string> = {
  InitConfiguration:
    "bootstrapTokens dryRun nodeRegistration localAPIEndpoint certificateKey skipPhases patches timeouts",
  "InitConfiguration.nodeRegistration": REGISTRATION,
  JoinConfiguration: "dryRun nodeRegistration caCertPath discovery controlPlane skipPhases patches timeouts",
  "JoinConfiguration.nodeRegistration": REGISTRATION,
  ClusterConfiguration: [
    "etcd networking kubernetesVersion controlPlaneEndpoint apiServer controllerManager scheduler dns proxy",
    "certificatesDir imageRepository featureGates clusterName encryptionAlgorithm certificateValidityPeriod",
    "caCertificateValidityPeriod",
  ].join(" "),
  "ClusterConfiguration.etcd": "local external",
  "ClusterConfiguration.etcd.local": "imageRepository imageTag dataDir extraArgs extraEnvs serverCertSANs peerCertSANs",
  "ClusterConfiguration.networking": "serviceSubnet podSubnet dnsDomain",
  "ClusterConfiguration.apiServer": `${COMPONENT} certSANs timeoutForControlPlane`,
  "ClusterConfiguration.controllerManager": COMPONENT,
  "ClusterConfiguration.scheduler": COMPONENT,
  "ClusterConfiguration.dns": "imageRepository imageTag disabled",
};

const SET_BY_SLIPWAY: Record<string, string[]> = {
  InitConfiguration: ["bootstrapTokens", "localAPIEndpoint", "nodeRegistration.name", "nodeRegistration.criSocket"],
  JoinConfiguration: [
    ...["discovery.bootstrapToken", "discovery.file", "discovery.tlsBootstrapToken", "controlPlane"],
    ...["nodeRegistration.name", "nodeRegistration.criSocket"],
  ],
};

function checkMap(path: string, map: Field): void {
  const known = Object.hasOwn(FIELDS, path) ? FIELDS[path]?.split(" ") : undefined;
  if (!known || map.node?.kind !== "map") return;
  for (const { key, value } of map.node.entries.values()) {
    const field = new Field(map.report, path, value, key.line);
    if (known.includes(key.text)) {
      checkMap(`${path}.${key.text}`, field);
    } else if (path.includes(".") || !/^(apiVersion|kind|metadata)$/i.test(key.text)) {
      const next = suggest(key.text, known, "remove it, unless the image's kubeadm knows it");
      field.warn("UNKNOWN_FIELD", `has the unknown field ${show(key.text)}, which is passed on as it is`, next);
    }
  }
}

/** kubeadm would skip a mistyped field with only a warning in its log, so the field is reported here. */
function checkKubeadmFields(kind: string, document: Field): void {
  checkMap(kind, document);
  for (const path of SET_BY_SLIPWAY[kind] ?? []) {
    const field = path.split(".").reduce((parent, name) => parent.peek(name), document);
    if (field.given) field.warn("NO_EFFECT", "has no effect: Slipway sets it for each host", "remove it");
  }
}

export const kubeadmKinds = [
  "InitConfiguration",
  "ClusterConfiguration",
  "JoinConfiguration",
  "KubeletConfiguration",
  "KubeProxyConfiguration",
] as const;
export type KubeadmKind = (typeof kubeadmKinds)[number];

/** kubeadm expects strings everywhere below these keys, and refuses an unquoted `30` or `true` there. */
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

/** Returns each kind's document as JSON. Every field is passed on, since kubeadm decides which are valid. */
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

/** Parses an image's `etc/kubeadm.yml`. */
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
