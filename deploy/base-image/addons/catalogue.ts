// Where each add-on comes from, and how it is fitted to a cluster. Its settings and ports are in lib/cluster/addons.ts.
// Beside its settings, a template may use PodRangeIPv4 and PodRangeIPv6, of which one may be empty.

import type { AddonName } from "../../../lib/cluster/addons.js";
import type { Document } from "../../../lib/cluster/kubeadm-settings.js";
import { action, expected, type Manifest, type PodSpec, parseYaml, quoted, setEnv, toYaml } from "./manifests.js";

interface Common {
  version: string;
  /** The oldest Kubernetes minor that upstream supports with the pinned version, where it names one. */
  oldestMinor?: number;
  /** What its pods create on a host, to be removed when the host leaves the cluster. */
  hostPaths?: string[];
  /** The container images that our own templates name. */
  images?(version: string): string[];
}

export interface ManifestSource extends Common {
  manifest(version: string): string;
  fit(manifest: Manifest): void;
}

export interface ChartSource extends Common {
  chart(version: string): string;
  namespace: string;
  /** The values that describe the images which the defaults run, each with what the chart appends to its name. */
  imageValues: [path: string[], suffix: string][];
  /** These replace the chart's defaults. */
  values: Document;
}

/** The folder of an add-on's name beside this file holds our own templates for it, if `hasOwnFiles` says so. */
export type AddonSource = (ManifestSource | ChartSource | Common) & { hasOwnFiles?: boolean };

const inRepository = (project: string, version: string, path: string): string =>
  `https://raw.githubusercontent.com/${project}/v${version}/${path}`;

/** `family` is 4 or 6. */
const ifPodsHave = (family: number, then: string, otherwise: string): string =>
  `or (and .PodRangeIPv${family} "${then}") "${otherwise}"`;

/** Uses VXLAN in place of upstream's BGP and IP-in-IP, which many networks drop and which has no IPv6 form. */
function fitCalico(manifest: Manifest): void {
  const settings = expected(manifest.object("ConfigMap", "calico-config").data, "Calico's settings");
  const allocator = expected(/"type": "calico-ipam"/.exec(settings.cni_network_config ?? "")?.[0], "calico-ipam");
  const assigns = [4, 6].map((family) => `"assign_ipv${family}": ${quoted(ifPodsHave(family, "true", "false"))}`);
  Object.assign(settings, {
    calico_backend: "vxlan",
    veth_mtu: quoted(".Mtu"),
    cni_network_config: settings.cni_network_config?.replace(allocator, [allocator, ...assigns].join(", ")),
  });
  const node = manifest.container("calico-node");
  for (const probe of [node.livenessProbe, node.readinessProbe]) {
    const exec = expected(probe?.exec, "the probes of calico-node");
    exec.command = exec.command.filter((word) => !word.startsWith("-bird"));
  }
  setEnv(node, {
    CLUSTER_TYPE: "k8s",
    // Calico would otherwise take the first interface that it finds, which may be the wrong one.
    IP_AUTODETECTION_METHOD: "kubernetes-internal-ip",
    IP6_AUTODETECTION_METHOD: "kubernetes-internal-ip",
    IP: quoted(ifPodsHave(4, "autodetect", "none")),
    IP6: quoted(ifPodsHave(6, "autodetect", "none")),
    CALICO_IPV4POOL_CIDR: quoted('or .PodRangeIPv4 "none"'),
    CALICO_IPV6POOL_CIDR: quoted('or .PodRangeIPv6 "none"'),
    CALICO_IPV4POOL_IPIP: "Never",
    CALICO_IPV4POOL_VXLAN: "Always",
    CALICO_IPV6POOL_VXLAN: "Always",
    CALICO_IPV6POOL_NAT_OUTGOING: "true",
    FELIX_IPV6SUPPORT: quoted(ifPodsHave(6, "true", "false")),
    // By default, Calico reports the cluster's size and version to its makers.
    FELIX_USAGEREPORTINGENABLED: "false",
  });
  // The image's own CNI plugins must stay, or each host would show them as edited.
  setEnv(manifest.container("install-cni"), {
    SKIP_CNI_BINARIES: "bandwidth,flannel,host-local,loopback,portmap,tuning",
  });
}

function fitMetricsServer(manifest: Manifest): void {
  const server = manifest.container("metrics-server");
  server.args = [...(server.args ?? []), `--kubelet-insecure-tls=${action('ne .VerifyKubelets "true"')}`];
  expected(manifest.workloadOf(server).spec, "its Deployment").replicas = action(".Replicas");
  // While it has no pod, its API group is down, and no namespace can be deleted.
  manifest.tolerateMasters(server);
}

/** Upstream names busybox without a tag, which would make two builds of one image differ. */
const LOCAL_PATH_HELPER = "docker.io/library/busybox:1.38.0";

function fitLocalPath(manifest: Manifest): void {
  const namespace = manifest.object("Namespace", "local-path-storage").metadata;
  // The pods that make and delete a volume's folder mount it from the host.
  namespace.labels = { ...namespace.labels, "pod-security.kubernetes.io/enforce": "privileged" };
  const storageClass = manifest.object("StorageClass", "local-path").metadata;
  storageClass.annotations = {
    ...storageClass.annotations,
    "storageclass.kubernetes.io/is-default-class": quoted(".DefaultClass"),
  };
  const settings = expected(manifest.object("ConfigMap", "local-path-config").data, "its settings");
  const [helper] = parseYaml(settings["helperPod.yaml"] ?? "") as { spec?: PodSpec }[];
  expected(helper?.spec?.containers?.[0], "the helper pod").image = manifest.embed(LOCAL_PATH_HELPER);
  settings["helperPod.yaml"] = toYaml(helper);
  const nodePathMap = [{ node: "DEFAULT_PATH_FOR_NON_LISTED_NODES", paths: [action(".Path")] }];
  settings["config.json"] = JSON.stringify({ nodePathMap }, undefined, 2);
}

function fitMetalLb(manifest: Manifest): void {
  const speaker = manifest.container("speaker");
  // kubeadm gives masters a label that keeps them from announcing a load balancer's address.
  speaker.args = [...(speaker.args ?? []), `--ignore-exclude-lb=${action(".OnMasters")}`];
  // Until the controller runs, no speaker starts and no pool is accepted, and a cluster may have no worker yet.
  manifest.tolerateMasters(manifest.container("controller"));
}

export const CATALOGUE: Record<AddonName, AddonSource> = {
  calico: {
    version: "3.32.1",
    manifest: (version) => inRepository("projectcalico/calico", version, "manifests/calico.yaml"),
    fit: fitCalico,
    hostPaths: ["/opt/cni/bin/calico", "/opt/cni/bin/calico-ipam", "/var/lib/calico", "/var/log/calico"],
  },
  cilium: {
    version: "1.20.0",
    chart: (version) => `https://helm.cilium.io/cilium-${version}.tgz`,
    namespace: "kube-system",
    imageValues: [
      [["image"], ""],
      [["envoy", "image"], ""],
      [["operator", "image"], "-generic"],
    ],
    values: {
      // Each node takes the range that Kubernetes gave it from the cluster's podSubnet.
      ipam: { mode: "kubernetes" },
      ipv4: { enabled: action(ifPodsHave(4, "true", "false")) },
      ipv6: { enabled: action(ifPodsHave(6, "true", "false")) },
      // Beside kube-proxy, a pod's hostPort works only through this plugin.
      cni: { chainingMode: "portmap" },
      // Hubble and the two metrics servers would listen on every address of a host.
      hubble: { enabled: false },
      envoy: { prometheus: { enabled: false } },
      // A second operator needs a second node, and a smaller cluster would never be ready.
      operator: { replicas: 1, prometheus: { enabled: false } },
    },
    hostPaths: ["/opt/cni/bin/cilium-cni", "/etc/sysctl.d/99-zzz-override_cilium.conf"],
  },
  "metrics-server": {
    version: "0.8.1",
    oldestMinor: 31,
    manifest: (version) =>
      `https://github.com/kubernetes-sigs/metrics-server/releases/download/v${version}/components.yaml`,
    fit: fitMetricsServer,
  },
  "local-path": {
    version: "0.0.37",
    manifest: (version) => inRepository("rancher/local-path-provisioner", version, "deploy/local-path-storage.yaml"),
    fit: fitLocalPath,
  },
  metallb: {
    version: "0.16.1",
    manifest: (version) => inRepository("metallb/metallb", version, "config/manifests/metallb-native.yaml"),
    fit: fitMetalLb,
    hasOwnFiles: true,
  },
  traefik: {
    version: "3.7.1",
    images: (version) => [`docker.io/library/traefik:v${version}`],
    hasOwnFiles: true,
  },
};
