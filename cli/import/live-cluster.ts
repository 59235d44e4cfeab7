import { hostOfEndpoint } from "../../lib/cluster/endpoint-change.js";
import { DEFAULT_REGISTRY_ADDRESS } from "../../lib/cluster/endpoints.js";
import type { Document } from "../../lib/cluster/kubeadm-settings.js";
import { nodeNameOf } from "../../lib/cluster/node-settings.js";
import { namesMaster, unpinArguments } from "../../lib/cluster/pinned-arguments.js";
import { formatTaint } from "../../lib/clusterfile/taints.js";
import type { InspectClusterResponse, Node } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors.js";
import { isLoopback } from "../../lib/network.js";
import { concludeImport, type Imported } from "./conclude-import.js";
import { ImportedCluster, type ImportedHost, type ImportedLogin } from "./imported-cluster.js";

/** The kubelet, kubeadm and controllers keep these labels and taints up themselves. */
const SYSTEM_KEY: RegExp =
  /^(?!topology\.|node-role\.|node-restriction\.)([^/]*\.)?(kubernetes|k8s)\.io\/|^node-role\.kubernetes\.io\/(control-plane|master|node)$|^node\.cilium\.io\//;
const MASTER_TAINT: RegExp = /^node-role\.kubernetes\.io\/(control-plane|master)$/;

function hostOf(node: Node, sshAddress: string, login: ImportedLogin): ImportedHost {
  return {
    ...{ sshAddress, privateAddress: node.address, isMaster: node.controlPlane, login },
    runsWorkloads: !node.controlPlane || !node.taints.some(({ key }) => MASTER_TAINT.test(key)),
    labels: Object.fromEntries(Object.entries(node.labels).filter(([key]) => !SYSTEM_KEY.test(key))),
    taints: node.taints.filter(({ key }) => !SYSTEM_KEY.test(key)).map(formatTaint),
  };
}

/** Returns kubeadm's settings without what `adopt` replaces, and what the image or Slipway decides. */
function settingsOf({ clusterConfiguration, nodes }: InspectClusterResponse): Document {
  const masters = nodes.filter(({ controlPlane }) => controlPlane);
  const { settings } = unpinArguments(JSON.parse(clusterConfiguration), masters, ["", "any other"]);
  const endpoint = String(settings.controlPlaneEndpoint ?? "");
  const host = hostOfEndpoint(endpoint);
  // KubeKey's name usually leads to its balancer on each node. If it does not, the cluster keeps it all the same.
  if (isLoopback(host) || host === "lb.kubesphere.local" || masters.some((master) => namesMaster(endpoint, master)))
    delete settings.controlPlaneEndpoint;
  for (const key of ["kubernetesVersion", "certificatesDir"]) delete settings[key];
  return settings;
}

/** Writes the Clusterfile with which `adopt` takes a cluster over. Every host gets the login of the master that was read. */
export function importLiveCluster(
  seen: InspectClusterResponse,
  { name, master, login }: { name: string; master: string; login: (cluster: ImportedCluster) => ImportedLogin },
): Imported {
  const cluster = new ImportedCluster(master);
  cluster.name = name;
  const ssh = login(cluster);
  for (const node of seen.nodes.toSorted((a, b) => Number(b.controlPlane) - Number(a.controlPlane))) {
    if (node.address) cluster.hosts.push(hostOf(node, node.name === seen.node ? master : node.address, ssh));
    else cluster.note(`the Node ${node.name} has no internal address, so it is left out`, "start its kubelet");
  }
  cluster.configure("ClusterConfiguration", settingsOf(seen));
  if (seen.cgroupDriver !== "systemd") cluster.env.push(`CgroupDriver=${seen.cgroupDriver}`);
  if (seen.nodes.every((node) => node.name === nodeNameOf({ UseIPasNodeName: "true" }, node.address, "")))
    cluster.env.push("UseIPasNodeName=true");
  if (seen.nodes.some(({ containerRuntime }) => containerRuntime !== "containerd"))
    cluster.note(
      "not every node runs containerd, as the images of `slipway image create` do",
      "name an image for that runtime, such as the one that sealer installed",
    );
  const { tool, registryName, registryHasLogin } = seen.predecessor ?? {};
  if (registryName && !DEFAULT_REGISTRY_ADDRESS.startsWith(`${registryName}:`)) cluster.registry.domain = registryName;
  if (registryHasLogin) {
    const passwordEnv = cluster.variableFor("REGISTRY_PASSWORD", "", "a new password for the cluster's registry");
    Object.assign(cluster.registry, { username: "admin", passwordEnv });
  }
  const version = /^v?(1\.\d+\.\d+)/.exec(seen.kubernetesVersion)?.[1];
  if (!version) {
    const message = "the tag of the API server's image is not a version of Kubernetes";
    throw badInput({ code: "CANNOT_IMPORT", host: master, message, next: "write the Clusterfile by hand" });
  }
  return concludeImport(cluster, tool || "kubeadm", version, []);
}
