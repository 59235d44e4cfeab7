import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { stringify } from "yaml";
import { tarOf } from "../../lib/images/tar.js";

/** The container images that each add-on must bring. */
export const ADDON_IMAGES = {
  calico: ["cni", "kube-controllers", "node"].map((name) => `quay.io/calico/${name}:v3.32.1`),
  cilium: [
    "quay.io/cilium/cilium:v1.20.0",
    "quay.io/cilium/cilium-envoy:v1.37.5-1782911245-7cffc778c923f68a77954a53b1a98d6b5353f004",
    "quay.io/cilium/operator-generic:v1.20.0",
  ],
  "metrics-server": ["registry.k8s.io/metrics-server/metrics-server:v0.8.1"],
  "local-path": ["docker.io/rancher/local-path-provisioner:v0.0.37", "docker.io/library/busybox:1.38.0"],
  metallb: ["controller", "speaker"].map((name) => `quay.io/metallb/${name}:v0.16.1`),
  traefik: ["docker.io/library/traefik:v3.7.1"],
};

/** Where upstream publishes each file, by its name in the folder `addons` of SLIPWAY_SAMPLES. */
export const UPSTREAM_PATHS = {
  "calico.yaml": "raw.githubusercontent.com/projectcalico/calico/v3.32.1/manifests/calico.yaml",
  "cilium-1.20.0.tgz": "helm.cilium.io/cilium-1.20.0.tgz",
  "metrics-server.yaml": "github.com/kubernetes-sigs/metrics-server/releases/download/v0.8.1/components.yaml",
  "local-path.yaml": "raw.githubusercontent.com/rancher/local-path-provisioner/v0.0.37/deploy/local-path-storage.yaml",
  "metallb.yaml": "raw.githubusercontent.com/metallb/metallb/v0.16.1/config/manifests/metallb-native.yaml",
};

// The stand-ins have upstream's names, and only the parts that Slipway edits or relies on.

const stream = (...objects) => objects.map((each) => stringify(each)).join("---\n");
const namespace = (name, labels = {}) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
const configMap = (namespace, name, data) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { namespace, name },
  data,
});
const workload = (kind, namespace, name, spec) => ({
  apiVersion: "apps/v1",
  kind,
  metadata: { namespace, name },
  spec: { selector: { matchLabels: { name } }, template: { metadata: { labels: { name } }, spec } },
});
const metalLbKind = (kind, plural) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${plural}.metallb.io` },
  spec: {
    group: "metallb.io",
    scope: "Namespaced",
    names: { kind, plural },
    versions: [
      {
        ...{ name: "v1beta1", served: true, storage: true },
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
      },
    ],
  },
});

function calico() {
  const [cni, controllers, node] = ADDON_IMAGES.calico;
  const probe = (state) => ({ exec: { command: ["calico-node", `-felix-${state}`, `-bird-${state}`] } });
  const env = [{ name: "CALICO_IPV4POOL_IPIP", value: "Always" }];
  return stream(
    configMap("kube-system", "calico-config", {
      calico_backend: "bird",
      veth_mtu: "0",
      cni_network_config: '{"plugins": [{"mtu": __CNI_MTU__, "ipam": {"type": "calico-ipam"}}]}\n',
      note: "{{ stays }}",
    }),
    workload("DaemonSet", "kube-system", "calico-node", {
      hostNetwork: true,
      initContainers: [{ name: "install-cni", image: cni }],
      containers: [
        { name: "calico-node", image: node, env, livenessProbe: probe("live"), readinessProbe: probe("ready") },
      ],
    }),
    workload("Deployment", "kube-system", "calico-kube-controllers", {
      containers: [{ name: "main", image: controllers }],
    }),
  );
}

async function cilium() {
  const [agent, envoy, operator] = ADDON_IMAGES.cilium.map((name) => {
    const [repository, tag] = name.replace("-generic", "").split(":");
    return { repository, tag, useDigest: true };
  });
  const on = { enabled: true };
  const values = {
    ...{ image: agent, ipam: { mode: "cluster-pool" }, ipv4: on, ipv6: { enabled: false }, hubble: on },
    cni: { chainingMode: null },
    envoy: { image: envoy, prometheus: on },
    operator: { image: operator, replicas: 2, prometheus: on },
  };
  const container = (name, path, suffix = "") => ({
    name,
    image: `{{ .Values.${path}.repository }}${suffix}:{{ .Values.${path}.tag }}`,
  });
  const containers = [
    container("agent", "image"),
    container("envoy", "envoy.image"),
    container("operator", "operator.image", "-generic"),
  ];
  const settings = configMap("kube-system", "cilium-config", {
    ipam: "{{ .Values.ipam.mode }}",
    "enable-ipv4": "{{ .Values.ipv4.enabled }}",
    "enable-ipv6": "{{ .Values.ipv6.enabled }}",
    "enable-hubble": "{{ .Values.hubble.enabled }}",
  });
  const files = {
    "cilium/Chart.yaml": { text: stringify({ apiVersion: "v2", name: "cilium", version: "1.20.0" }) },
    "cilium/values.yaml": { text: stringify(values, { aliasDuplicateObjects: false }) },
    "cilium/templates/settings.yaml": { text: JSON.stringify(settings, undefined, 1) },
    "cilium/templates/agent.yaml": {
      text: JSON.stringify(
        workload("DaemonSet", "kube-system", "cilium", { hostNetwork: true, containers }),
        undefined,
        1,
      ),
    },
  };
  return gzipSync(await buffer(tarOf(files)));
}

export async function standInFiles() {
  const [controller, speaker] = ADDON_IMAGES.metallb;
  const only = (name, image) => ({ containers: [{ name, image, args: ["--upstream"] }] });
  return {
    "calico.yaml": calico(),
    "cilium-1.20.0.tgz": await cilium(),
    "metrics-server.yaml": stream(
      workload(
        "Deployment",
        "kube-system",
        "metrics-server",
        only("metrics-server", ADDON_IMAGES["metrics-server"][0]),
      ),
    ),
    "local-path.yaml": stream(
      namespace("local-path-storage"),
      workload(
        "Deployment",
        "local-path-storage",
        "local-path-provisioner",
        only("main", ADDON_IMAGES["local-path"][0]),
      ),
      {
        apiVersion: "storage.k8s.io/v1",
        kind: "StorageClass",
        metadata: { name: "local-path" },
        provisioner: "a.io/b",
      },
      configMap("local-path-storage", "local-path-config", {
        "config.json": "{}",
        "helperPod.yaml": stringify({
          ...{ apiVersion: "v1", kind: "Pod", metadata: { name: "helper-pod" } },
          spec: only("helper-pod", "docker.io/library/busybox"),
        }),
      }),
    ),
    "metallb.yaml": stream(
      namespace("metallb-system", { "pod-security.kubernetes.io/enforce": "privileged" }),
      metalLbKind("IPAddressPool", "ipaddresspools"),
      metalLbKind("L2Advertisement", "l2advertisements"),
      workload("Deployment", "metallb-system", "controller", only("controller", controller)),
      workload("DaemonSet", "metallb-system", "speaker", { hostNetwork: true, ...only("speaker", speaker) }),
    ),
  };
}

/** Upstream's own files if SLIPWAY_SAMPLES names them, and otherwise the stand-ins. */
export async function upstreamFiles() {
  const folder = process.env.SLIPWAY_SAMPLES;
  if (!folder) return standInFiles();
  return Object.fromEntries(
    Object.keys(UPSTREAM_PATHS).map((name) => [name, readFileSync(join(folder, "addons", name))]),
  );
}
