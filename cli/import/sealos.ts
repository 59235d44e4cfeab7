import { isDeepStrictEqual } from "node:util";
import { type Document, isDocument, mapAt } from "../../lib/cluster/kubeadm-settings.js";
import { keepName, parseAddresses } from "../../lib/clusterfile/addresses.js";
import { parsePort } from "../../lib/clusterfile/field.js";
import { kubeadmKinds } from "../../lib/clusterfile/kubeadm.js";
import { findIgnoringCase } from "../../lib/messages.js";
import { splitWrittenPort } from "../../lib/network.js";
import type { ImportedCluster, ImportedHost } from "./imported-cluster.js";
import type { Setting } from "./setting.js";
import { clusterDocumentIn, type SourceFile } from "./source-files.js";

/** Slipway finds each host's architecture itself, and its registry runs on the masters. */
const IMPLIED_ROLES: string[] = ["master", "node", "amd64", "arm64"];
const ADDONS: Record<string, string> = { "metrics-server": "metrics-server", "local-path-provisioner": "local-path" };
/** Below these keys the user chooses the names, so their letter case stays. */
const FREE_KEYS: RegExp = /args$|featureGates|^eviction|Reserved$/i;

/** `sealos gen` writes the names of kubeadm's Go structs, such as `APIServer` for `apiServer`, and every zero duration. */
function withKubeadmNames(document: Document): Document {
  const convert = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(convert) : isDocument(value) ? withKubeadmNames(value) : value;
  const nameOf = (key: string): string => key.replace(/^[A-Z]+(?=[A-Z][a-z]|$)|^[A-Z]/, (start) => start.toLowerCase());
  const entries = Object.entries(document).filter(([, value]) => value !== "0s");
  return Object.fromEntries(entries.map(([key, value]) => [nameOf(key), FREE_KEYS.test(key) ? value : convert(value)]));
}

function readImages(spec: Setting, cluster: ImportedCluster): void {
  for (const item of spec.at("image").items()) {
    const [, name = "", tag = ""] = /([^/:@]+)(?::([^/@]+))?(?:@.*)?$/.exec(item.text()) ?? [];
    const addon = Object.hasOwn(ADDONS, name) && ADDONS[name];
    if (/^(kubernetes|k3s)(-|$)/.test(name) && !cluster.version) {
      cluster.version = { place: item, read: () => tag };
      if (name === "k3s") item.leaveOut("is k3s, and this Clusterfile installs kubeadm", "move your workloads over");
      else if (/docker|crio/.test(name)) cluster.useRuntime("", item);
    } else if (["calico", "cilium", "flannel"].includes(name)) cluster.usePodNetwork(name, item);
    else if (addon) cluster.addons.push(addon);
    // Slipway's images have Helm already.
    else if (name !== "helm")
      item.leaveOut(`is sealos' image ${name}, which Slipway cannot run`, "build it as an app image, for spec.apps");
  }
}

function readHosts(entry: Setting, shared: Setting, cluster: ImportedCluster): ImportedHost[] {
  const ssh = (name: string): Setting => [entry.at(`ssh.${name}`)].find(({ given }) => given) ?? shared.at(name);
  const roles = entry.at("roles").items();
  for (const role of roles.filter((each) => !IMPLIED_ROLES.includes(each.text())))
    role.leaveOut("is a role that means nothing to Slipway", "add it to roles if you want it as a label");
  const [isMaster = false, runsWorkloads = false] = ["master", "node"].map((name) =>
    roles.some((role) => role.text() === name),
  );
  if (!isMaster && !runsWorkloads) {
    entry.leaveOut("is neither a master nor a node, so it is left out", "list it if it should join the cluster");
    return [];
  }
  const login = {
    ...cluster.login({
      ...{ user: ssh("user"), port: ssh("port"), password: ssh("passwd") },
      ...{ keyPath: ssh("pk"), keyText: ssh("pkData") },
    }),
    pkPasswdEnv: cluster.referTo("SSH_KEY_PASSPHRASE", ssh("pkPasswd")),
  };
  return entry
    .at("ips")
    .items()
    .flatMap((place) => {
      const [range, port] = splitWrittenPort(place.text());
      const { addresses, problems } = parseAddresses([range], keepName);
      if (problems.length > 0 || (port && !parsePort(port)))
        place.refuse("is not an address or a range", "write one such as 192.0.2.1:22 or 192.0.2.1-192.0.2.9");
      const own = { ...login, port: port ? Number(port) : login.port };
      return addresses.map((sshAddress) => ({ place, sshAddress, isMaster, runsWorkloads, login: own }));
    });
}

/** Reads the Clusterfile of sealos 4 or 5. Its ranges default to the same as Slipway's. */
export function readSealos(files: SourceFile[], cluster: ImportedCluster): void {
  const documents = files.flatMap((file) => file.documents());
  const root = clusterDocumentIn(files, documents, ["Cluster"], cluster);
  const spec = root.at("spec");
  readImages(spec, cluster);
  for (const entry of spec.at("hosts").items()) cluster.addHosts(readHosts(entry, spec.at("ssh"), cluster));
  for (const document of documents) {
    const kind = findIgnoringCase(document.at("kind").scalar ?? "", kubeadmKinds);
    if (!kind) continue;
    const settings = withKubeadmNames(document.document());
    cluster.configure(kind, settings);
    // An empty list tells kubeadm to leave the masters untainted, which a Clusterfile says with the role `node`.
    if (kind === "InitConfiguration" && isDeepStrictEqual(mapAt(settings, "nodeRegistration").taints, []))
      for (const host of cluster.hosts) host.runsWorkloads = true;
  }
}
