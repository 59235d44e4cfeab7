import { splitWrittenPort } from "../../lib/network.js";
import {
  COMPONENTS,
  type ImportedCluster,
  type ImportedHost,
  type ImportedLogin,
  readLabels,
  readTaint,
  splitPair,
} from "./imported-cluster.js";
import type { Setting } from "./setting.js";
import { clusterDocumentIn, type SourceFile } from "./source-files.js";

const ROLES: string[] = ["controller", "controller+worker", "single", "worker"];

function readLogin(ssh: Setting, cluster: ImportedCluster): ImportedLogin {
  const own = (each: Setting): ImportedLogin =>
    cluster.login({ user: each.at("user"), port: each.at("port"), keyPath: each.at("keyPath") });
  // k0sctl logs in as root by default, but leaves the choice to OpenSSH in an `openSSH` section.
  const defaults = (login: ImportedLogin): ImportedLogin =>
    ssh.path.endsWith(".ssh") ? { ...login, user: login.user ?? "root" } : login;
  const bastion: NonNullable<ImportedLogin["bastion"]> = [];
  // A bastion's own bastion is the earlier hop.
  for (let hop = ssh.at("bastion"); hop.given; hop = hop.at("bastion")) {
    const host = hop.at("address").host() || hop.refuse("has no address", "add it");
    bastion.unshift({ host, ...defaults(own(hop)) });
  }
  return { ...defaults(own(ssh)), bastion };
}

/** Reads the flags of `k0s install` that a Clusterfile can express. */
function readInstallFlags(list: Setting): { labels: Record<string, string>; taints: string[]; switches: string[] } {
  const result = { labels: {}, taints: [] as string[], switches: [] as string[] };
  for (const item of list.items()) {
    const [, name = "", written = ""] = /^--([\w-]+)(?:[= ]+(.*))?$/s.exec(item.scalar ?? "") ?? [];
    const values = written.replace(/^(["'])(.*)\1$/s, "$2").split(",");
    if (["enable-worker", "no-taints"].includes(name)) {
      if (written !== "false") result.switches.push(name);
    } else if (name === "labels") {
      const pairs = values.map(splitPair).map(([key, value = ""]): [string, string] => [key, value]);
      Object.assign(result.labels, readLabels(pairs, item));
    } else if (name === "taints") result.taints.push(...values.map((text) => readTaint(text, item)));
    else continue;
    item.use();
  }
  return result;
}

function readHost(place: Setting, cluster: ImportedCluster): ImportedHost[] {
  if (place.at("reset").flag()) {
    place.leaveOut("is marked for a reset, so it is left out", "list it if it should stay in the cluster");
    return [];
  }
  if (place.at("winRM").given)
    place.refuse("is a Windows host, and Slipway manages only Linux", "remove it from a copy");
  const role = place.at("role").text();
  if (!ROLES.includes(role)) place.at("role").refuse("is not a role of k0sctl", `write one of ${ROLES.join(", ")}`);
  const ssh = [place.at("openSSH")].find(({ given }) => given) ?? place.at("ssh");
  const privateAddress = place.at("privateAddress").host();
  const sshAddress = ssh.at("address").host() || privateAddress;
  if (!sshAddress) place.refuse("has no address, and Slipway reaches every host by SSH", "give it ssh.address");
  const { labels, taints, switches } = readInstallFlags(place.at("installFlags"));
  const hasKubelet = role !== "controller" || switches.includes("enable-worker");
  const isUntainted = place.at("noTaints").flag() || switches.includes("no-taints") || role === "single";
  const isMaster = role !== "worker";
  // A controller with a kubelet is a worker too, but by default it keeps the taint that Slipway would lift.
  if (isMaster && hasKubelet && !isUntainted) taints.push("node-role.kubernetes.io/control-plane:NoSchedule");
  for (const name of ["uploadBinary", "k0sBinaryPath", "k0sDownloadURL", "os"]) place.at(name).use();
  const [hostname, login] = [place.at("hostname").text(), readLogin(ssh, cluster)];
  return [{ place, sshAddress, privateAddress, hostname, isMaster, runsWorkloads: hasKubelet, labels, taints, login }];
}

function readNetwork(network: Setting, cluster: ImportedCluster): void {
  const isDualStack = network.at("dualStack.enabled").flag();
  const ranges = (name: string, fallback: string): string =>
    [network.at(name).text() || fallback, isDualStack ? network.at(`dualStack.IPv6${name}`).text() : ""]
      .filter(Boolean)
      .join();
  cluster.configure("ClusterConfiguration", {
    networking: {
      podSubnet: ranges("podCIDR", "10.244.0.0/16"),
      serviceSubnet: ranges("serviceCIDR", "10.96.0.0/12"),
      dnsDomain: network.at("clusterDomain").text(),
    },
  });
  cluster.usePodNetwork(network.at("provider").text(), network.at("provider"));
  cluster.configure("KubeProxyConfiguration", { mode: network.at("kubeProxy.mode").text() });
  // Each of Slipway's nodes has a proxy of its own in any case.
  network.at("nodeLocalLoadBalancing").use();
  const balancing = network.at("controlPlaneLoadBalancing");
  if (!balancing.at("enabled").flag()) return;
  balancing.at("type").use();
  const [address] = balancing
    .at("keepalived.vrrpInstances")
    .items()
    .flatMap((each) => each.at("virtualIPs").items());
  cluster.virtualIp = address?.host(address.text().replace(/\/\d+$/, "")) ?? "";
}

/** Reads k0s's own ClusterConfig. */
function readConfig(config: Setting, cluster: ImportedCluster): void {
  for (const path of ["apiVersion", "kind", "metadata", "spec.telemetry"]) config.at(path).use();
  const spec = config.at("spec");
  readNetwork(spec.at("network"), cluster);
  cluster.addCertificateNames(spec.at("api.sans").texts());
  for (const name of COMPONENTS)
    cluster.addArguments(name, spec.at(`${name === "apiServer" ? "api" : name}.extraArgs`).document({ asText: true }));
  const external = spec.at("api.externalAddress");
  const [host, port] = splitWrittenPort(external.text());
  if (host)
    cluster.useLoadBalancer({
      name: "",
      address: external.host(host),
      port: Number(port) || spec.at("api.port").port(),
    });
}

export function readK0sctl(files: SourceFile[], cluster: ImportedCluster): void {
  const documents = files.flatMap((file) => file.documents());
  const ofK0s = documents.filter((each) => each.at("apiVersion").scalar?.startsWith("k0s.k0sproject.io/"));
  const others = documents.filter((each) => !ofK0s.includes(each));
  const spec = clusterDocumentIn(files, others, ["Cluster"], cluster).at("spec");
  for (const host of spec.at("hosts").items()) cluster.addHosts(readHost(host, cluster));
  const version = spec.at("k0s.version");
  cluster.version = { place: version, read: () => version.text() };
  readConfig(ofK0s[0] ?? spec.at("k0s.config"), cluster);
  cluster.note(
    "this Clusterfile installs a new cluster with kubeadm, since Slipway cannot adopt one of k0s",
    "install it on other hosts, or after `k0sctl reset`, and move your workloads over",
  );
}
