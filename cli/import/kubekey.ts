import { posix } from "node:path";
import { maxHosts } from "../../lib/clusterfile/limits.js";
import { COMPONENTS, flagsIn, type ImportedCluster, labelsIn, mergeInto } from "./imported-cluster.js";
import { readKubeKeyInventory, readKubeKeyNetworking } from "./kubekey-inventory.js";
import type { Setting } from "./setting.js";
import { clusterDocumentIn, type SourceFile } from "./source-files.js";

/** Returns the names in some of `roleGroups`, where `node[1:3]` stands for node1, node2 and node3. */
function membersOf(groups: Setting[], hosts: ReadonlyMap<string, Setting>): Set<string> {
  const members = new Set<string>();
  for (const item of groups.flatMap((group) => group.items())) {
    const text = item.text();
    const [, prefix, first = 0, last = 0] = /^(.*?)\[(\d{1,9}):(\d{1,9})\]$/.exec(text) ?? [];
    const length = Math.min(Number(last) - Number(first) + 1, maxHosts + 1);
    if (length < 1) item.refuse("is a range that runs backwards", "write the lower number first");
    for (let index = 0; index < length; index++) {
      const name = prefix === undefined ? text : prefix + (Number(first) + index);
      if (!hosts.has(name))
        item.refuse(`names ${/^[\w.-]+$/.test(name) ? name : "a host"}, which spec.hosts lacks`, "list it there too");
      members.add(name);
    }
  }
  return members;
}

function readHosts(spec: Setting, cluster: ImportedCluster): void {
  const hosts = new Map<string, Setting>();
  for (const host of spec.at("hosts").items()) {
    const name = host.at("name").text() || host.refuse("has no name", "add the one that roleGroups uses");
    if (hosts.has(name)) host.refuse("has the name of an earlier host", "give each its own");
    hosts.set(name, host);
  }
  const group = (...names: string[]): Set<string> =>
    membersOf(
      names.map((name) => spec.at(`roleGroups.${name}`)),
      hosts,
    );
  const [masters, workers] = [group("master", "control-plane"), group("worker")];
  spec.at("roleGroups.etcd").use();
  for (const [hostname, place] of hosts) {
    if (!masters.has(hostname) && !workers.has(hostname)) {
      place.leaveOut("is neither a master nor a worker, so it is left out", "list it if it should join the cluster");
      continue;
    }
    // A dual-stack host has two, and Slipway finds the second by itself.
    const internal = place.at("internalAddress");
    const privateAddress = internal.host(internal.text().split(",")[0]);
    const sshAddress = place.at("address").host() || privateAddress || place.refuse("has no address", "add it");
    const login = cluster.login({
      ...{ user: place.at("user"), port: place.at("port"), password: place.at("password") },
      ...{ keyPath: place.at("privateKeyPath"), keyText: place.at("privateKey") },
    });
    place.at("arch").use();
    cluster.addHosts([
      {
        ...{ place, sshAddress, privateAddress, hostname, labels: labelsIn(place.at("labels")) },
        ...{ isMaster: masters.has(hostname), runsWorkloads: workers.has(hostname) },
        login: { ...login, user: login.user ?? "root" },
      },
    ]);
  }
}

function readEndpoint(endpoint: Setting, cluster: ImportedCluster): void {
  const [kind, address] = [endpoint.at("internalLoadbalancer").text(), endpoint.at("address").host()];
  const name = endpoint.at("domain").host() || "lb.kubesphere.local";
  const [port, hasDns] = [endpoint.at("port").port(), endpoint.at("externalDNS").flag()];
  if (kind === "kube-vip") cluster.virtualIp = address;
  if (hasDns || (address && address !== "127.0.0.1")) cluster.useLoadBalancer({ name, address, port });
  else cluster.addCertificateNames([name]);
}

function readKubernetes(kubernetes: Setting, cluster: ImportedCluster): void {
  const [version, runtime] = [kubernetes.at("version"), kubernetes.at("containerManager")];
  cluster.version = { place: version, read: () => version.text() };
  if (/k3s|k8e/.test(`${version.scalar} ${kubernetes.at("type").text()}`))
    kubernetes.file.note(version, "is not of kubeadm, which this Clusterfile installs", "move your workloads over");
  cluster.useRuntime(runtime.text() || "docker", runtime);
  cluster.configure("ClusterConfiguration", { clusterName: kubernetes.at("clusterName").text() });
  cluster.addCertificateNames(kubernetes.at("apiserverCertExtraSans").texts());
  cluster.setNodeRangeSize(kubernetes.at("nodeCidrMaskSize").number());
  const gates = kubernetes.at("featureGates").entries();
  cluster.addFeatureGates(gates.map(([name, value]) => `${name}=${value.flag() ?? false}`));
  for (const component of COMPONENTS) cluster.addArguments(component, flagsIn(kubernetes.at(`${component}Args`)));
  const nodeRegistration = { kubeletExtraArgs: flagsIn(kubernetes.at("kubeletArgs")) };
  for (const kind of ["InitConfiguration", "JoinConfiguration"] as const) cluster.configure(kind, { nodeRegistration });
  cluster.configure("KubeletConfiguration", {
    maxPods: kubernetes.at("maxPods").number() || undefined,
    podPidsLimit: kubernetes.at("podPidsLimit").number() || undefined,
  });
  cluster.configure("KubeletConfiguration", kubernetes.at("kubeletConfiguration").document());
  cluster.configure("KubeProxyConfiguration", {
    mode: kubernetes.at("proxyMode").text(),
    iptables: { masqueradeAll: kubernetes.at("masqueradeAll").flag() || undefined },
  });
  cluster.configure("KubeProxyConfiguration", kubernetes.at("kubeProxyConfiguration").document());
}

function readEtcd(etcd: Setting, cluster: ImportedCluster): void {
  const type = etcd.at("type").text() || "kubekey";
  if (type === "kubekey") cluster.noteEtcdUnits(etcd.at("type"));
  if (type !== "external") return;
  // KubeKey reads these files on the operator's machine, and copies them to the masters.
  const files = ["caFile", "certFile", "keyFile"].flatMap((field) => {
    const contentFile = etcd.at(`external.${field}`).text();
    return contentFile ? { field, contentFile, path: `/etc/ssl/etcd/ssl/${posix.basename(contentFile)}` } : [];
  });
  const endpoints = etcd.at("external.endpoints").texts();
  if (endpoints.length === 0) etcd.at("external").refuse("has no endpoints", "list them");
  const paths = Object.fromEntries(files.map(({ field, path }) => [field, path]));
  cluster.configure("ClusterConfiguration", { etcd: { external: { endpoints, ...paths } } });
  mergeInto(cluster.hostConfig, { files: files.map(({ path, contentFile }) => ({ path, contentFile })) });
}

function readRegistries(registry: Setting, cluster: ImportedCluster): void {
  cluster.addMirrors("docker.io", registry.at("registryMirrors").texts());
  for (const host of registry.at("insecureRegistries").texts()) cluster.addRegistry(host, { insecure: true });
  for (const [host, auth] of registry.at("auths").entries()) {
    const insecure = auth.at("plainHTTP").flag();
    cluster.addRegistry(host, { username: auth.at("username"), password: auth.at("password"), insecure });
  }
}

/** Reads the Cluster of KubeKey 1 to 3, or the Inventory and Config of KubeKey 4. */
export function readKubeKey(files: SourceFile[], cluster: ImportedCluster): void {
  const documents = files.flatMap((file) => file.documents());
  const root = clusterDocumentIn(files, documents, ["Cluster", "Inventory"], cluster);
  const spec = root.at("spec");
  if (root.at("kind").text().toLowerCase() === "inventory") {
    const config = documents.find((each) => each.at("kind").scalar === "Config");
    readKubeKeyInventory(spec, config, cluster);
    return;
  }
  readHosts(spec, cluster);
  readEndpoint(spec.at("controlPlaneEndpoint"), cluster);
  readKubeKeyNetworking(cluster, {
    plugin: spec.at("network.plugin"),
    pods: spec.at("network.kubePodsCIDR"),
    services: spec.at("network.kubeServiceCIDR"),
    domain: spec.at("kubernetes.dnsDomain"),
  });
  readKubernetes(spec.at("kubernetes"), cluster);
  readEtcd(spec.at("etcd"), cluster);
  readRegistries(spec.at("registry"), cluster);
}
