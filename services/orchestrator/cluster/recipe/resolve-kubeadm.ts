import { cgroupDriverOf, type Document, documentOf, isDocument } from "../../../../lib/cluster/kubeadm-settings.js";
import { FIRST_V1BETA4_MINOR, minorOf } from "../../../../lib/cluster/kubernetes-version.js";
import { isIpv6 } from "../../../../lib/clusterfile/addresses.js";
import { kubeadmKinds, parseKubeadmFile } from "../../../../lib/clusterfile/kubeadm.js";
import { type Findings, inImage } from "../../../../lib/clusterfile/report.js";
import type { ClusterSpec, Recipe } from "../../../../lib/contracts/types.js";
import { LABELS } from "../../../../lib/images/labels.js";
import { show } from "../../../../lib/messages.js";
import { chooseRanges, dropOutdated } from "./fit-kubeadm.js";
import type { RootfsDraft } from "./rootfs-draft.js";
import { sortedRecord } from "./sorted.js";

const KUBEADM_FILE = "etc/kubeadm.yml";
// The first whose kubeadm reads v1beta3, the oldest form that Slipway writes.
const OLDEST_MINOR = 22;
const K0S_POD_RANGE = "10.244.0.0/16";

export async function resolveKubeadm(
  spec: ClusterSpec,
  env: Record<string, string>,
  labels: Record<string, string>,
  rootfs: RootfsDraft,
  findings: Findings,
): Promise<Pick<Recipe, "kubeadmDocuments" | "kubernetesVersion">> {
  const text = (await rootfs.readText(KUBEADM_FILE)) ?? "";
  const fromImage = findings.read(inImage(KUBEADM_FILE), (report) => parseKubeadmFile(text, report)) ?? {};
  const versionIn = (documents: Record<string, string>): unknown =>
    JSON.parse(documents.ClusterConfiguration ?? "{}").kubernetesVersion;
  const shipped = versionIn(fromImage) || labels[LABELS.clusterRuntimeVersion];
  // A file that could not be rendered or read may well name the version.
  const isBroken = findings.problems.some(({ file }) => file.startsWith(inImage(KUBEADM_FILE)));
  const kubernetesVersion = isBroken ? "" : chooseVersion(shipped, versionIn(spec.kubeadmDocuments), findings);

  const { cgroupDriver = cgroupDriverOf(env) } = documentOf(spec, "KubeletConfiguration");
  if (cgroupDriver && cgroupDriver !== cgroupDriverOf(env)) {
    const message = `the kubelet's cgroupDriver has no effect: it follows the container runtime's, ${cgroupDriverOf(env)}`;
    findings.warn({ code: "NO_EFFECT", message, next: "set the env entry CgroupDriver, which decides both" });
  }
  const minor = minorOf(kubernetesVersion);
  const merged = kubeadmKinds.flatMap((kind): [string, string][] => {
    const layers = [fromImage[kind], spec.kubeadmDocuments[kind]].filter((json) => json !== undefined);
    if (layers.length === 0 && kind !== "ClusterConfiguration") return [];
    const documents = layers.map((json) => readDocument(kind, json, minor, findings));
    for (const layer of documents) dropOutdated(layer, minor, findings);
    const document = documents.reduce(mergeDocuments, {});
    if (kind !== "ClusterConfiguration") return [[kind, JSON.stringify(document)]];
    return [
      [kind, JSON.stringify({ ...document, networking: chooseRanges(spec, document, findings), kubernetesVersion })],
    ];
  });
  return { kubeadmDocuments: sortedRecord(merged), kubernetesVersion };
}

/** k0s reads no kubeadm document. The one that is left says which pod range to clean up after. */
export function resolveK0s(
  spec: ClusterSpec,
  labels: Record<string, string>,
  findings: Findings,
): Pick<Recipe, "kubeadmDocuments" | "kubernetesVersion"> {
  if (Object.keys(spec.kubeadmDocuments).length > 0) {
    findings.warn({ code: "NO_EFFECT", message: "kubeadm's documents have no effect on k0s", next: "remove them" });
  }
  if (spec.hosts.some(({ address }) => isIpv6(address))) {
    findings.error({
      code: "UNSUPPORTED_CLUSTER_RUNTIME",
      message: "k0s is not supported on IPv6 hosts",
      next: "use an image with kubeadm",
    });
  }
  return {
    kubeadmDocuments: { ClusterConfiguration: JSON.stringify({ networking: { podSubnet: K0S_POD_RANGE } }) },
    kubernetesVersion: chooseVersion(labels[LABELS.clusterRuntimeVersion], undefined, findings),
  };
}

/** The image holds the binaries and container images of one version, so no other could be installed offline. */
function chooseVersion(shipped: unknown, asked: unknown, findings: Findings): string {
  const spell = (version: unknown): string => (version ? String(version).replace(/^v?(?=\d)/, "v") : "");
  const version = spell(shipped || asked);
  const [, minor] = /^v1\.(\d+)\.\d+([-+][\w.+-]+)?$/.exec(version) ?? [];
  if (!minor) {
    findings.error({
      code: "UNKNOWN_KUBERNETES_VERSION",
      message: version
        ? `${show(version)} is not a full Kubernetes version, such as v1.34.3`
        : "the image does not say which Kubernetes version it holds",
      next: `set kubernetesVersion in the image's ${KUBEADM_FILE}, or its label ${LABELS.clusterRuntimeVersion}`,
    });
  } else if (Number(minor) < OLDEST_MINOR) {
    const message = `the image holds Kubernetes ${version}, and the oldest supported is v1.${OLDEST_MINOR}`;
    findings.error({ code: "UNSUPPORTED_KUBERNETES_VERSION", message, next: "use a newer image" });
  } else if (asked && spell(asked) !== version) {
    const message = `kubernetesVersion ${show(spell(asked))} has no effect: the image holds ${version}`;
    findings.warn({ code: "NO_EFFECT", message, next: "remove it, or use an image of that version" });
  }
  return version;
}

/** Without its header, since the Kubernetes version decides the apiVersion, and with arguments as maps. */
function readDocument(kind: string, json: string, minor: number, findings: Findings): Document {
  const document: Document = JSON.parse(json, (key: string, value: unknown): unknown => {
    const refuse = (what: string, next: string): undefined => {
      findings.error({ code: "INVALID_KUBEADM_DOCUMENT", message: `${key} in the ${kind} ${what}`, next });
      return undefined;
    };
    if (value === null) return undefined;
    if (key === "certSANs" && !Array.isArray(value)) return refuse("is not a list", "start each name with `- `");
    if (!/^(kubeletE|e)xtraArgs$/.test(key) || !Array.isArray(value)) return value;
    if (!value.every((item) => isDocument(item) && typeof item.name === "string")) {
      return refuse("is a list of something other than arguments", "write `name: value` lines");
    }
    const named = new Map(value.map((item): [string, unknown] => [item.name, item.value ?? ""]));
    if (named.size === value.length) return Object.fromEntries(named);
    // Only a list can repeat an argument, and Slipway adds to the kubelet's as a map.
    return key === "extraArgs" && minor >= FIRST_V1BETA4_MINOR
      ? value
      : refuse("repeats an argument", "give each once");
  });
  return Object.fromEntries(Object.entries(document).filter(([key]) => !/^(apiVersion|kind)$/i.test(key)));
}

/** Maps merge by key and lists are replaced. An explicit `false` or `0` wins, but `""` is how saved files say unset. */
function mergeDocuments(lower: Document, upper: Document): Document {
  const merged = new Map(Object.entries(lower));
  for (const [key, value] of Object.entries(upper)) {
    const below = merged.get(key);
    if (isDocument(value)) merged.set(key, mergeDocuments(isDocument(below) ? below : {}, value));
    // The image's scripts and apps may rely on its names.
    else if (key === "certSANs") merged.set(key, [...new Set([value, below ?? []].flat())]);
    else if (value !== "" || below === undefined) merged.set(key, value);
  }
  return sortedRecord([...merged]);
}
