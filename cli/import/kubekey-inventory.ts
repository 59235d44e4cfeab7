import { type ImportedCluster, labelsIn } from "./imported-cluster.js";
import type { Setting } from "./setting.js";

/** Returns a variable by its dotted path, from the first layer that has it. */
type Variables = (path: string) => Setting;

function layered(first: Setting, ...others: Setting[]): Variables {
  return (path) => [first, ...others].map((layer) => layer.at(path)).find(({ given }) => given) ?? first.at(path);
}

/** Every release of KubeKey has these defaults. */
export function readKubeKeyNetworking(
  cluster: ImportedCluster,
  { plugin, pods, services, domain }: Record<"plugin" | "pods" | "services" | "domain", Setting>,
): void {
  cluster.usePodNetwork(plugin.text() || "calico", plugin);
  const [podSubnet, serviceSubnet] = [pods.text() || "10.233.64.0/18", services.text() || "10.233.0.0/18"];
  cluster.configure("ClusterConfiguration", { networking: { podSubnet, serviceSubnet, dnsDomain: domain.text() } });
}

/** Returns the hosts of each group, with those of the groups below it. */
function readGroups(spec: Setting): Map<string, Map<string, Setting>> {
  const groups = new Map(spec.at("groups").entries());
  const hostsOf = (name: string): Map<string, Setting> => {
    const [reached, hosts] = [new Set([name]), new Map<string, Setting>()];
    for (const each of reached) {
      for (const item of groups.get(each)?.at("hosts").items() ?? []) hosts.set(item.text(), item);
      for (const child of groups.get(each)?.at("groups").texts() ?? []) reached.add(child);
    }
    return hosts;
  };
  return new Map([...groups.keys()].map((name) => [name, hostsOf(name)]));
}

function readSettings(variable: Variables, cluster: ImportedCluster): void {
  const version = [variable("kubernetes.kube_version")].find(({ given }) => given) ?? variable("kube_version");
  cluster.version = { place: version, read: () => version.text() };
  readKubeKeyNetworking(cluster, {
    ...{ plugin: variable("cni.type"), domain: variable("dns.domain") },
    ...{ pods: variable("cni.pod_cidr"), services: variable("cni.service_cidr") },
  });
  cluster.setNodeRangeSize(variable("cni.ipv4_mask_size").number());
  cluster.useRuntime(variable("cri.container_manager").text() || "containerd", variable("cri.container_manager"));
  cluster.addMirrors("docker.io", variable("cri.registry.mirrors").texts());
  for (const host of variable("cri.registry.insecure_registries").texts())
    cluster.addRegistry(host, { insecure: true });
  for (const auth of variable("cri.registry.auths").items())
    cluster.addRegistry(auth.at("registry").text(), { username: auth.at("username"), password: auth.at("password") });
  if (variable("etcd.deployment_type").text() !== "internal") cluster.noteEtcdUnits(variable("etcd.deployment_type"));

  const setting: Variables = (path) => variable(`kubernetes.${path}`);
  cluster.configure("ClusterConfiguration", { clusterName: setting("cluster_name").text() });
  cluster.addCertificateNames(setting("apiserver.certSANs").texts());
  cluster.addArguments("apiServer", setting("apiserver.extra_args").document({ asText: true }));
  cluster.addArguments("controllerManager", setting("controller_manager.extra_args").document({ asText: true }));
  cluster.addArguments("scheduler", setting("scheduler.extra_args").document({ asText: true }));
  cluster.configure("KubeProxyConfiguration", { mode: setting("kube_proxy.mode").text() });
  cluster.configure("KubeProxyConfiguration", setting("kube_proxy.config").document());
  cluster.configure("KubeletConfiguration", {
    maxPods: setting("kubelet.max_pods").number(),
    podPidsLimit: setting("kubelet.pod_pids_limit").number(),
    containerLogMaxSize: setting("kubelet.container_log_max_size").text(),
    containerLogMaxFiles: setting("kubelet.container_log_max_files").number(),
  });

  const endpoint: Variables = (path) => setting(`control_plane_endpoint.${path}`);
  const [type, name] = [endpoint("type").text() || "local", endpoint("host").host() || "lb.kubesphere.local"];
  const address = type === "local" ? endpoint("local.address").host() : "";
  if (/^kube[-_]vip$/.test(type)) cluster.virtualIp = endpoint("kube_vip.address").host();
  if (address) cluster.useLoadBalancer({ name, address, port: endpoint("port").port() });
  else cluster.addCertificateNames([name]);
}

/** Reads KubeKey 4's files. The Config overrides a host's variables, those its groups', and those the inventory's. */
export function readKubeKeyInventory(spec: Setting, config: Setting | undefined, cluster: ImportedCluster): void {
  const [hosts, groups] = [new Map(spec.at("hosts").entries()), readGroups(spec)];
  const [masters, workers] = [groups.get("kube_control_plane"), groups.get("kube_worker")];
  const groupVariables = spec
    .at("groups")
    .entries()
    .filter(([, group]) => group.at("vars").given);
  for (const path of ["apiVersion", "kind", "metadata"]) config?.at(path).use();
  const variablesOf = (name: string, place: Setting): Variables => {
    const inherited = groupVariables.filter(([group]) => groups.get(group)?.has(name));
    const layers = [place, ...inherited.map(([, group]) => group.at("vars")).reverse(), spec.at("vars")];
    return config ? layered(config.at("spec"), ...layers) : layered(place, ...layers);
  };
  let ofFirstMaster: Variables | undefined;
  for (const [name, listing] of new Map([...(masters ?? []), ...(workers ?? [])])) {
    const place =
      hosts.get(name) ?? listing.refuse("names a host that spec.hosts lacks", "list it there, with its address");
    const variable = variablesOf(name, place);
    const privateAddress = variable("internal_ipv4").host() || variable("internal_ipv6").host();
    const isLocal = variable("connector.type").text() === "local" || name === "localhost";
    const sshAddress = variable("connector.host").host() || (isLocal ? privateAddress : place.host(name));
    if (!sshAddress) place.refuse("has no address, and Slipway reaches every host by SSH", "give it connector.host");
    const login = cluster.login({
      ...{ user: variable("connector.user"), port: variable("connector.port") },
      ...{ password: variable("connector.password"), keyPath: variable("connector.private_key") },
      keyText: variable("connector.private_key_content"),
    });
    const isRenamed = name !== "localhost" && variable("native.set_hostname").flag() !== false;
    const [isMaster, runsWorkloads] = [Boolean(masters?.has(name)), Boolean(workers?.has(name))];
    cluster.addHosts([
      {
        ...{ place, sshAddress, privateAddress, isMaster, runsWorkloads, hostname: isRenamed ? name : "" },
        labels: labelsIn(variable("kubernetes.custom_labels")),
        login: { ...login, user: login.user ?? "root" },
      },
    ]);
    if (isMaster) ofFirstMaster ??= variable;
  }
  for (const [name, place] of hosts) {
    if (!masters?.has(name) && !workers?.has(name))
      place.leaveOut("is neither a master nor a worker, so it is left out", "list it if it should join the cluster");
  }
  if (ofFirstMaster) readSettings(ofFirstMaster, cluster);
  if (!config)
    cluster.note(
      "KubeKey keeps the cluster's settings in a Config, and none was given, so its defaults are assumed",
      "name that file too, as in `slipway import inventory.yaml config.yaml`",
    );
}
