import { readdir, readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { DECOMPRESSOR_FOLDER } from "../../lib/cluster/rootfs.js";
import { required } from "../../lib/errors.js";
import type { ImageSpec } from "../../lib/images/compose-image.js";
import type { FileTree } from "../../lib/images/file-tree.js";
import { EXTENSION_ANNOTATION, KUBE_INSTALLER, LABELS } from "../../lib/images/labels.js";
import { makeLayer } from "../../lib/images/layer.js";
import { type Entries, type Entry, moved } from "../../lib/images/tar.js";
import { appFolder } from "../../lib/names.js";
import { packagePath } from "../../lib/package-path.js";
import { quote } from "../../lib/shell.js";
import { portableDecompressor, portableHostTools, portableKeepalived, portableProxy } from "./portable-programs.js";
import type { Versions } from "./versions.js";

export interface App {
  name: string;
  type: "kube" | "shell" | "helm";
  /** The manifests or scripts among `files`, in the order in which they are launched. */
  launched: string[];
  files: Entries;
  env?: Record<string, string>;
  /** What the app's pods create on a host, which is removed when the host leaves the cluster. */
  hostPaths?: string[];
}

/** The components of a base image for one architecture, whatever their source. */
export interface Parts {
  architecture: string;
  runtime: { name: string; version: string; programs: Entries };
  cniPlugins: Entries;
  /** kubeadm, kubelet, kubectl and crictl. */
  nodePrograms: Entries;
  helm: Entry;
  registry: Entry;
  /** The root file systems from which HAProxy, keepalived, igzip and iptables are taken, with their libraries. */
  proxySystem: FileTree;
  debianSystem: FileTree;
  firewallSystem: FileTree;
  /** The files under registry/, layer by layer. */
  containerImages: Entries[];
  podNetwork: App;
  /** The add-ons that are launched after the pod network. */
  addons?: App[];
  /** Further text files of the rootfs. */
  files?: Entries;
}

/** Changes to text files of the rootfs, by path. */
export type Edits = Record<string, (text: string) => string>;

/** The files of a folder of the package. Scripts are executable. */
export async function packagedFiles(...folder: string[]): Promise<Record<string, { text: string; mode: number }>> {
  const top = packagePath(...folder);
  const files: Record<string, { text: string; mode: number }> = {};
  for (const item of await readdir(top, { recursive: true, withFileTypes: true })) {
    const file = join(item.parentPath, item.name);
    const text = item.isFile() ? await readFile(file, "utf8") : undefined;
    if (text !== undefined) files[relative(top, file)] = { text, mode: text.startsWith("#!") ? 0o755 : 0o644 };
  }
  return files;
}

const appsOf = ({ podNetwork, addons = [] }: Parts): App[] => [podNetwork, ...addons];

async function textFiles(parts: Parts, versions: Versions, edits: Edits): Promise<Entries> {
  const { runtime } = parts;
  const files = await packagedFiles("deploy", "base-image", "rootfs");
  if (runtime.name === "containerd" && !/^v?1\./.test(runtime.version)) {
    const text = await readFile(packagePath("deploy", "base-image", "containerd-2.toml"), "utf8");
    files["etc/containerd.toml"] = { text, mode: 0o644 };
  }
  const hostPaths = appsOf(parts).flatMap((app) => app.hostPaths ?? []);
  if (hostPaths.length > 0) {
    const note = `\n# The add-ons create these paths by themselves.\nnote ${hostPaths.map(quote).join(" ")}\n`;
    required(files["scripts/runtime-files.sh"], "the runtime's script").text += note;
  }
  for (const [path, file] of Object.entries(files)) {
    // The scripts fill the other @NAME@ marks on each host.
    const text = file.text
      .replaceAll("@KUBERNETES_VERSION@", `v${versions.kubernetes}`)
      .replaceAll("@ETCD_TAG@", versions.etcd)
      .replaceAll("@COREDNS_TAG@", versions.coredns)
      .replaceAll("@PAUSE_TAG@", versions.pause);
    file.text = edits[path]?.(text) ?? text;
  }
  return files;
}

/**
 * Builds the layers. What changes least comes first, in layers of its own, so that images of different versions share
 * them. The very first layer is the decompressor, with which a host unpacks the others.
 */
export async function assemble(parts: Parts, versions: Versions, edits: Edits = {}): Promise<ImageSpec> {
  const { architecture, runtime, podNetwork } = parts;
  const apps = appsOf(parts);
  const layers = await Promise.all([
    makeLayer(moved(await portableDecompressor(parts.debianSystem), DECOMPRESSOR_FOLDER)),
    makeLayer({
      ...moved(runtime.programs, "cri/bin"),
      ...moved(parts.cniPlugins, "cri/cni"),
      ...moved(await portableProxy(parts.proxySystem), "libexec/proxy"),
      ...moved(await portableKeepalived(parts.debianSystem), "libexec/virtual-ip"),
      "libexec/registry": parts.registry,
      "bin/helm": parts.helm,
    }),
    makeLayer({
      ...moved(parts.nodePrograms, "bin"),
      ...moved(await portableHostTools(parts.firewallSystem), "libexec/host-tools"),
    }),
    ...parts.containerImages.map((files) => makeLayer(files, 0)),
    makeLayer({
      ...(await textFiles(parts, versions, edits)),
      ...parts.files,
      ...Object.assign({}, ...apps.map(({ name, files }) => moved(files, appFolder(name)))),
    }),
  ]);
  const Labels = {
    [LABELS.clusterRuntime]: "kubernetes",
    [LABELS.clusterRuntimeVersion]: `v${versions.kubernetes}`,
    [LABELS.containerRuntime]: runtime.name,
    [LABELS.containerRuntimeVersion]: runtime.version,
    [LABELS.cniPrefix + podNetwork.name]: "true",
    [LABELS.optionalScripts]: "v1",
    [LABELS.hostChanges]: "v1",
  };
  const extension = {
    schemaVersion: "v1alpha1",
    type: KUBE_INSTALLER,
    applications: apps.map(({ name, type, launched, env }) => ({ name, type, files: launched, env, version: "v1" })),
    launch: { app_names: apps.map(({ name }) => name) },
  };
  return {
    architecture,
    layers,
    config: { Labels },
    annotations: { [EXTENSION_ANNOTATION]: JSON.stringify(extension) },
  };
}
