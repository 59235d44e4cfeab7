import type { Document } from "../../lib/cluster/kubeadm-settings.js";
import type { Variables } from "./ansible/variables.js";
import { type Component, type ImportedCluster, mergeInto } from "./imported-cluster.js";

const ARGUMENTS: [Component, string][] = [
  ["apiServer", "kube_kubeadm_apiserver_extra_args"],
  ["controllerManager", "kube_kubeadm_controller_extra_args"],
  ["scheduler", "kube_kubeadm_scheduler_extra_args"],
];
const ADDONS: [addon: string, variable: string][] = [
  ["metrics-server", "metrics_server_enabled"],
  ["local-path", "local_path_provisioner_enabled"],
];

/** Reads the settings that may differ from host to host. */
export function readHostConfig(variable: Variables): Document {
  const sysctls = variable("additional_sysctl")
    .items()
    .map((item) => [item.at("name").text(), item.at("value").text()]);
  const [http, https] = [variable("http_proxy").text(), variable("https_proxy").text()];
  const noProxy = ["no_proxy", "additional_no_proxy"].flatMap((name) =>
    http || https ? variable(name).text().split(/, */) : [],
  );
  return mergeInto(
    {},
    {
      kubelet: { maxPods: variable("kubelet_max_pods").number(), ...variable("kubelet_config_extra_args").document() },
      sysctls: Object.fromEntries(sysctls),
      proxy: { http, https, noProxy: noProxy.filter(Boolean) },
    },
  );
}

function readNetwork(variable: Variables, cluster: ImportedCluster): void {
  const hasIpv4 = variable("ipv4_stack").flag() ?? true;
  const hasIpv6 = variable("ipv6_stack", "enable_dual_stack_networks").flag() ?? false;
  const ranges = (name: string, ipv4: string, ipv6: string): string =>
    [hasIpv4 && (variable(name).text() || ipv4), hasIpv6 && (variable(`${name}_ipv6`).text() || ipv6)]
      .filter(Boolean)
      .join();
  const clusterName = variable("cluster_name").text();
  cluster.configure("ClusterConfiguration", {
    clusterName,
    networking: {
      podSubnet: ranges("kube_pods_subnet", "10.233.64.0/18", "fd85:ee78:d8a6:8607::1:0000/112"),
      serviceSubnet: ranges("kube_service_addresses", "10.233.0.0/18", "fd85:ee78:d8a6:8607::1000/116"),
      dnsDomain: variable("dns_domain").text() || clusterName,
    },
  });
  if (hasIpv4) cluster.setNodeRangeSize(variable("kube_network_node_prefix").number());
  if (hasIpv6) cluster.setNodeRangeSize(variable("kube_network_node_prefix_ipv6").number() ?? 120, 6);
  cluster.usePodNetwork(variable("kube_network_plugin").text() || "calico", variable("kube_network_plugin"));
  cluster.configure("KubeProxyConfiguration", {
    mode: variable("kube_proxy_mode").text(),
    ipvs: { strictARP: variable("kube_proxy_strict_arp").flag() || undefined },
  });
}

function readEndpoint(variable: Variables, cluster: ImportedCluster): void {
  if (variable("kube_vip_enabled").flag() && variable("kube_vip_controlplane_enabled").flag())
    cluster.virtualIp = variable("kube_vip_address").host();
  cluster.addCertificateNames(variable("supplementary_addresses_in_ssl_keys").texts());
  if (variable("kube_apiserver_port").scalar === "6443") variable("kube_apiserver_port").use();
  const balancer = variable("loadbalancer_apiserver");
  if (!balancer.given) return;
  const [name, address] = [variable("apiserver_loadbalancer_domain_name").host(), balancer.at("address").host()];
  cluster.useLoadBalancer({ name, address, port: balancer.at("port").port() });
}

function readRegistries(variable: Variables, cluster: ImportedCluster): void {
  for (const entry of variable("containerd_registries_mirrors").items()) {
    const mirrors = entry.at("mirrors").items();
    cluster.addMirrors(
      entry.at("prefix").text(),
      mirrors.map((mirror) => mirror.at("host").text()),
    );
  }
  for (const auth of variable("containerd_registry_auth").items())
    cluster.addRegistry(auth.at("registry").text(), { username: auth.at("username"), password: auth.at("password") });
}

/** Reads the settings of the whole cluster, with Kubespray's defaults for its ranges. */
export function readClusterSettings(variable: Variables, cluster: ImportedCluster): void {
  const [version, runtime, etcd] = [
    variable("kube_version"),
    variable("container_manager"),
    variable("etcd_deployment_type"),
  ];
  cluster.version = { place: version, read: () => version.text() };
  if (variable("cluster_name").text() !== "cluster.local") cluster.nameAfter(variable("cluster_name"));
  cluster.useRuntime(runtime.text() || "containerd", runtime);
  if (etcd.text() !== "kubeadm" && !variable("etcd_kubeadm_enabled").flag()) cluster.noteEtcdUnits(etcd);
  readNetwork(variable, cluster);
  readEndpoint(variable, cluster);
  readRegistries(variable, cluster);
  cluster.addFeatureGates(variable("kube_feature_gates").texts());
  cluster.addArguments("apiServer", {
    "service-node-port-range": variable("kube_apiserver_node_port_range").text() || undefined,
    "enable-admission-plugins": variable("kube_apiserver_enable_admission_plugins").texts().join() || undefined,
    "disable-admission-plugins": variable("kube_apiserver_disable_admission_plugins").texts().join() || undefined,
  });
  for (const [component, name] of ARGUMENTS) cluster.addArguments(component, variable(name).document({ asText: true }));
  for (const [addon, name] of ADDONS) if (variable(name).flag()) cluster.addons.push(addon);
}
