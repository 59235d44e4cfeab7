import { API_NAME } from "../../lib/cluster/endpoints.js";
import { type Document, isDocument, mapAt } from "../../lib/cluster/kubeadm-settings.js";
import { SET_BY_SLIPWAY } from "../../lib/clusterfile/kubeadm.js";
import { placeholder } from "../../lib/clusterfile/placeholders.js";
import { partialKubeletFaults, settingFaults } from "../../lib/clusterfile/settings/check-settings.js";
import type { Path } from "../../lib/clusterfile/settings/shapes.js";
import { isSecret, replaceLikelySecrets } from "../../lib/secrets/likely-secrets.js";
import { COMPONENTS, type ImportedCluster, mergeInto } from "./imported-cluster.js";

const OF_THE_RUNTIME: string[] = ["cgroupDriver", "containerRuntimeEndpoint", "staticPodPath"];

/** The image decides these, or Slipway does for each host. */
const NOT_THE_FILES: Record<string, string[]> = {
  InitConfiguration: [...(SET_BY_SLIPWAY.InitConfiguration ?? []), "certificateKey"],
  JoinConfiguration: SET_BY_SLIPWAY.JoinConfiguration ?? [],
  ClusterConfiguration: [
    ...["kubernetesVersion", "imageRepository", "apiServer.extraArgs.etcd-servers"],
    ...["dns", "etcd.local"].flatMap((part) => [`${part}.imageRepository`, `${part}.imageTag`]),
  ],
  KubeletConfiguration: OF_THE_RUNTIME,
};

/** Deletes a field, and returns whether it was there. */
function remove(document: Document, path: Path): boolean {
  const parent = path.slice(0, -1).reduce((node: unknown, part) => Reflect.get(Object(node), part), document);
  const key = String(path.at(-1));
  return isDocument(parent) && Object.hasOwn(parent, key) && delete parent[key];
}

/** Takes out the settings that a Clusterfile cannot have or that kubeadm does not know, and returns their names. */
export function dropUnusableSettings(cluster: ImportedCluster): string[] {
  const dropped = new Set<string>();
  const drop = (name: string, document: Document, paths: Path[]): void => {
    for (const path of paths) if (remove(document, path)) dropped.add([name, ...path].join("."));
  };
  const split = (paths: string[] = []): Path[] => paths.map((path) => path.split("."));
  for (const [kind, document] of cluster.kubeadm) {
    for (const key of ["apiVersion", "kind", "metadata"]) delete document[key];
    // Slipway's own proxy answers to this name, as sealer's and sealos' balancers do.
    if (String(document.controlPlaneEndpoint).split(":")[0] === API_NAME) delete document.controlPlaneEndpoint;
    drop(kind, document, split(NOT_THE_FILES[kind]));
    const faults = settingFaults({ kubeadmDocuments: { [kind]: JSON.stringify(document) }, hosts: [] });
    drop(
      kind,
      document,
      faults.flatMap(({ mayBeNewer, path }) => (mayBeNewer ? [path] : [])),
    );
    cluster.kubeadm.set(kind, mergeInto({}, document));
  }
  for (const { hostConfig = {} } of cluster.hosts) {
    const kubelet = mapAt(hostConfig, "kubelet");
    const unknown = partialKubeletFaults(kubelet).flatMap(({ mayBeNewer, path }) => (mayBeNewer ? [path] : []));
    drop("KubeletConfiguration", kubelet, [...split(OF_THE_RUNTIME), ...unknown]);
  }
  return [...dropped];
}

/** Returns the settings of the control plane that name a file on the masters, which no import brings along. */
export function argumentsNamingFiles(cluster: ImportedCluster): string[] {
  const settings = cluster.kubeadm.get("ClusterConfiguration") ?? {};
  const hasEtcdFiles = mapAt(mapAt(settings, "etcd"), "external").caFile && !cluster.hostConfig.files;
  const flags = COMPONENTS.flatMap((component) => {
    const { extraArgs } = mapAt(settings, component);
    const pairs = Array.isArray(extraArgs)
      ? extraArgs.filter(isDocument).map(({ name, value }) => [name, value])
      : Object.entries(extraArgs ?? {});
    return pairs.flatMap(([name, value]) =>
      /^\//.test(String(value)) && !/log/.test(String(name)) ? String(name) : [],
    );
  });
  return [...flags, ...(hasEtcdFiles ? ["etcd.external"] : [])];
}

/** Replaces what looks like a secret among free-form settings with a placeholder, and adds its name to `names`. */
export function withSecretsReplaced(document: Document, cluster: ImportedCluster, names: Set<string>): Document {
  const visit = (value: unknown, key: string): unknown => {
    if (Array.isArray(value)) return value.map((item) => visit(item, key));
    if (isDocument(value)) {
      // In a list of arguments or of variables, an item's name says what its value is.
      const nameOf = (each: string): string => (each === "value" && typeof value.name === "string" ? value.name : each);
      return Object.fromEntries(Object.entries(value).map(([each, child]) => [each, visit(child, nameOf(each))]));
    }
    // A number is a limit, as of the sysctl kernel.keys.maxkeys.
    if (typeof value !== "string" || key === "passwordEnv" || (key.includes(".") && /^\d+$/.test(value))) return value;
    const refer = (secret: string): string => {
      const name = cluster.variableFor("SECRET", secret, `the secret in ${/^[\w.-]+$/.test(key) ? key : "a setting"}`);
      names.add(name);
      return placeholder(name);
    };
    return isSecret(key, value) ? refer(value) : replaceLikelySecrets(value, refer);
  };
  return visit(document, "") as Document;
}
