import { runsEtcd } from "../../../../lib/cluster/external-etcd.js";
import {
  cgroupDriverOf,
  type Document,
  documentOf,
  isDocument,
  mapAt,
} from "../../../../lib/cluster/kubeadm-settings.js";
import { FIRST_V1BETA4_MINOR, minorOf, OLDEST_MINOR } from "../../../../lib/cluster/kubernetes-version.js";
import { parseRanges, RANGES_ADVICE } from "../../../../lib/cluster/ranges.js";
import { isIpv6 } from "../../../../lib/clusterfile/addresses.js";
import { kubeadmKinds, parseKubeadmFile } from "../../../../lib/clusterfile/kubeadm.js";
import { type Findings, inImage } from "../../../../lib/clusterfile/report.js";
import { DEFAULT_RANGES } from "../../../../lib/clusterfile/settings/range-rules.js";
import type { ClusterSpec, Recipe } from "../../../../lib/contracts/types.js";
import { LABELS } from "../../../../lib/images/labels.js";
import { show } from "../../../../lib/messages.js";
import type { RootfsDraft } from "./rootfs-draft.js";
import { sortedRecord } from "./sorted.js";

const KUBEADM_FILE = "etc/kubeadm.yml";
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
    const document = withOneEtcd(documents).reduce(mergeDocuments, {});
    if (kind !== "ClusterConfiguration") return [[kind, JSON.stringify(document)]];
    return [
      [kind, JSON.stringify({ ...document, networking: chooseRanges(spec, document, findings), kubernetesVersion })],
    ];
  });
  return { kubeadmDocuments: sortedRecord(merged), kubernetesVersion };
}

/** k0s reads no kubeadm document. The only one in its recipe tells the clean-up which pod range was used. */
export function resolveK0s(
  spec: ClusterSpec,
  labels: Record<string, string>,
  findings: Findings,
): Pick<Recipe, "kubeadmDocuments" | "kubernetesVersion"> {
  if (Object.keys(spec.kubeadmDocuments).length > 0) {
    findings.warn({ code: "NO_EFFECT", message: "kubeadm's documents have no effect on k0s", next: "remove them" });
  }
  if (!runsEtcd(spec)) {
    const next = "use an image with kubeadm";
    findings.error({ code: "NOT_FOR_K0S", message: "etcd.external is not supported on k0s", next });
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
    findings.error({
      code: "UNSUPPORTED_KUBERNETES_VERSION",
      message,
      next: "make a newer image with `slipway image create`",
    });
  } else if (asked && spell(asked) !== version) {
    const message = `kubernetesVersion ${show(spell(asked))} has no effect: the image holds ${version}`;
    findings.warn({ code: "NO_EFFECT", message, next: "remove it, or use an image of that version" });
  }
  return version;
}

/** Drops the document's header, since the Kubernetes version decides the apiVersion, and turns arguments into maps. */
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

/** kubeadm takes etcd.local or etcd.external, so the kind that the Clusterfile names replaces the image's. */
function withOneEtcd(layers: Document[]): Document[] {
  const { local, external } = mapAt(layers.at(-1) ?? {}, "etcd");
  for (const lower of layers.slice(0, -1)) {
    if (isDocument(external)) delete mapAt(lower, "etcd").local;
    if (isDocument(local)) delete mapAt(lower, "etcd").external;
  }
  return layers;
}

/** This is how sealer saves what is unset. Only conntrack's time-outs can be told from unset when they are zero. */
const isUnset = (key: string, value: unknown): boolean =>
  value === "" || (value === "0s" && !/^(tcpEstablished|tcpCloseWait)Timeout$/.test(key));

/** Maps merge by key and lists are replaced. An explicit `false` or `0` wins. */
function mergeDocuments(lower: Document, upper: Document): Document {
  const merged = new Map(Object.entries(lower));
  for (const [key, value] of Object.entries(upper)) {
    const below = merged.get(key);
    if (isDocument(value)) merged.set(key, mergeDocuments(isDocument(below) ? below : {}, value));
    // certSANs are joined, since the image's scripts and apps may rely on the image's names.
    else if (key === "certSANs") merged.set(key, [...new Set([value, below ?? []].flat())]);
    else if (!isUnset(key, value) || below === undefined) merged.set(key, value);
  }
  return sortedRecord([...merged]);
}

/** Feature gates that sealer's defaults and examples set, with the first minor version that rejects each. */
const REMOVED_GATES: Record<string, number> = { IPv6DualStack: 24, TTLAfterFinished: 25, EphemeralContainers: 27 };

/** Removes from a document, in place, the settings that would keep this version of Kubernetes from starting. */
function dropOutdated(document: Document, minor: number, findings: Findings): void {
  const warn = (message: string): void => findings.warn({ code: "NO_EFFECT", message, next: "remove it" });
  const isKnown = (gate: string): boolean => {
    const isRemoved = minor >= (REMOVED_GATES[gate] ?? Number.POSITIVE_INFINITY);
    if (isRemoved) warn(`the feature gate ${gate} is left out: Kubernetes 1.${minor} no longer has it`);
    return !isRemoved;
  };
  const gates = mapAt(document, "featureGates");
  for (const gate of Object.keys(gates)) if (!isKnown(gate)) delete gates[gate];
  const components = ["apiServer", "controllerManager", "scheduler"].map((name) =>
    mapAt(mapAt(document, name), "extraArgs"),
  );
  for (const flags of [...components, mapAt(mapAt(document, "nodeRegistration"), "kubeletExtraArgs")]) {
    const kept = String(flags["feature-gates"] ?? "")
      .split(",")
      .filter((gate) => gate && isKnown(gate.split("=")[0]?.trim() ?? ""));
    if (kept.length > 0) flags["feature-gates"] = kept.join();
    else delete flags["feature-gates"];
    const duration = flags["experimental-cluster-signing-duration"];
    if (duration !== undefined) flags["cluster-signing-duration"] ??= duration;
    delete flags["experimental-cluster-signing-duration"];
    if (flags["etcd-servers"] !== undefined && !mapAt(document, "etcd").external) {
      warn("the API server's etcd-servers is left out: each uses the etcd member beside it");
      delete flags["etcd-servers"];
    }
  }
}

/** Chooses and checks the pod and service ranges. An invalid one would show only as an API server that never starts. */
function chooseRanges(spec: ClusterSpec, merged: Document, findings: Findings): Document {
  const { hosts } = spec;
  const ipv6 = hosts.some(({ address }) => isIpv6(address));
  const own = mapAt(documentOf(spec, "ClusterConfiguration"), "networking");
  const networking = { ...mapAt(merged, "networking") };
  for (const [name, defaults] of Object.entries(DEFAULT_RANGES)) {
    const given = String(networking[name] || defaults.ipv4);
    const text = ipv6 && !own[name] && given === defaults.ipv4 ? defaults.ipv6 : given;
    const ranges = parseRanges(text);
    const refuse = (what: string, next: string): void =>
      findings.error({ code: "INVALID_RANGE", message: `networking.${name} ${show(text)} ${what}`, next });
    const inside = hosts.find(({ address }) => ranges?.some((range) => range.contains(address)));
    if (!ranges) refuse("is not an address range", RANGES_ADVICE);
    else if (ranges[0]?.ipv6 !== ipv6)
      refuse("is not of the hosts' address family", `put an IPv${ipv6 ? 6 : 4} range first`);
    else if (inside) {
      const message = `networking.${name} ${text} holds the host ${inside.address}, which pods may then fail to reach`;
      findings.warn({
        code: "RANGES_OVERLAP",
        message,
        next: "choose another range in a ClusterConfiguration document",
      });
    }
    networking[name] = ranges?.map((range) => range.text).join() ?? text;
  }
  return networking;
}
