import { posix } from "node:path";
import { credentialsOf, externalEtcdIn } from "../../cluster/external-etcd.js";
import { type Document, isDocument, mapAt } from "../../cluster/kubeadm-settings.js";
import type { Phase } from "../../contracts/phases.js";
import type { Recipe } from "../../contracts/types.js";

// A changed file takes effect only when the program that reads it starts again. This file knows those programs.

/** The static pods that can be restarted, by their sections in a ClusterConfiguration. etcd rereads its certificates. */
export const COMPONENTS: Record<string, string> = {
  apiServer: "kube-apiserver",
  controllerManager: "kube-controller-manager",
  scheduler: "kube-scheduler",
};

const mapsIn = (value: unknown): Document[] => (Array.isArray(value) ? value.filter(isDocument) : []);

/** Returns the host's paths of the files that a component's flags name. */
function filesNamedBy({ extraArgs, extraVolumes }: Document): string[] {
  // The flags are a map up to v1beta3, and a list after that.
  const values = isDocument(extraArgs) ? Object.values(extraArgs) : mapsIn(extraArgs).map(({ value }) => value);
  const volumes = mapsIn(extraVolumes)
    .map(({ mountPath, hostPath }) => ({ mount: posix.resolve("/", String(mountPath)), host: String(hostPath) }))
    .sort((a, b) => b.mount.length - a.mount.length);
  return values.map(String).flatMap((value) => {
    // kubeadm's own volumes have the same path on both sides.
    const { mount = "", host = "" } = volumes.find((volume) => `${value}/`.startsWith(`${volume.mount}/`)) ?? {};
    return value.startsWith("/") ? posix.resolve("/", host + value.slice(mount.length)) : [];
  });
}

/** Returns the control-plane components whose flags, in this ClusterConfiguration, name a file of the host. */
export const componentsReading = (settings: Document, path: string): string[] =>
  Object.entries(COMPONENTS).flatMap(([section, name]) => {
    const ofEtcd = section === "apiServer" ? credentialsOf(externalEtcdIn(settings)) : [];
    return [...filesNamedBy(mapAt(settings, section)), ...ofEtcd].includes(path) ? name : [];
  });

/** What makes a changed Config take effect on a running node. */
export interface Activation {
  /** The image's scripts that install the file. */
  scripts: string[];
  restarts: string[];
  /** The phases that install the file and restart its reader by themselves. */
  phases: Phase[];
  /** The file is copied to another place on the host, even if nothing has to restart. */
  isCopied: boolean;
}

export const AUDIT_POLICY = { config: "statics/audit-policy.yml", onHost: "/etc/kubernetes/audit-policy.yml" };

/** Apps are launched again, kubeadm's settings are rolled out, and the rest is read only when a host leaves. */
const NOT_READ_BY_NODES: RegExp =
  /^((application|manifests|charts|plugins)\/|etc\/kubeadm\.yml$|scripts\/(uninstall-[\w-]+|restore-host)\.sh$)/;

/** The scripts of Slipway's images are made to be run again. Those of other images skip what is installed already. */
function activationByImage(
  { containerRuntime }: Recipe,
  path: string,
  hasOwnRuntime: boolean,
): Partial<Activation> | undefined {
  if (/^etc\/((containerd|docker)\.(toml|service)|daemon\.json)$|^scripts\/(containerd|docker)\.sh$/.test(path))
    return hasOwnRuntime ? { scripts: [`${containerRuntime}.sh`], restarts: [containerRuntime] } : undefined;
  if (/^(etc\/kubelet\.service|scripts\/init-kube\.sh)$/.test(path))
    return { scripts: ["init-kube.sh"], restarts: ["kubelet"] };
  if (/^(etc\/proxy\.service|scripts\/init-proxy\.sh)$/.test(path)) return { phases: ["api-proxy"] };
  if (/^(etc\/registry\.(yml|service)|scripts\/init-registry\.sh)$/.test(path)) return { phases: ["registry"] };
  return undefined;
}

export interface ConfigPlace {
  /** The ClusterConfiguration that a master's control plane runs with when the file is written. Empty for a worker. */
  running: Document;
  /** The ClusterConfigurations of before and after the plan, which show that a file is the control plane's. */
  known: Document[];
  hasOwnRuntime: boolean;
  isMaster: boolean;
}

/** Returns undefined if Slipway cannot know what reads the Config at this path of the rootfs. */
export function activationOf(recipe: Recipe, path: string, place: ConfigPlace): Activation | undefined {
  const isAuditPolicy = path === AUDIT_POLICY.config;
  const copies = [`${recipe.rootfs}/${path}`, ...(isAuditPolicy ? [AUDIT_POLICY.onHost] : [])];
  const readersIn = (settings: Document): string[] => copies.flatMap((copy) => componentsReading(settings, copy));
  const byImage = recipe.hasOptionalScripts ? activationByImage(recipe, path, place.hasOwnRuntime) : undefined;
  const declared = Object.hasOwn(recipe.configReaders, path) ? recipe.configReaders[path] : undefined;
  const isKnown = byImage || declared || isAuditPolicy || NOT_READ_BY_NODES.test(path);
  if (!isKnown && place.known.flatMap(readersIn).length === 0) return undefined;
  const restarts = [...(byImage?.restarts ?? []), ...(declared?.names ?? []), ...readersIn(place.running)];
  return {
    scripts: byImage?.scripts ?? [],
    phases: byImage?.phases ?? [],
    restarts: [...new Set(restarts)],
    isCopied: isAuditPolicy && place.isMaster,
  };
}
