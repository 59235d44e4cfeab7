import { chmod, copyFile } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../../lib/cache.js";
import { POD_NETWORKS } from "../../lib/cluster/addons.js";
import type { Downloaded, Downloads } from "../../lib/download/downloads.js";
import { required } from "../../lib/errors.js";
import { readChunks } from "../../lib/files.js";
import { BlobStore } from "../../lib/images/blob-store.js";
import { composeImage, type ImageSpec } from "../../lib/images/compose-image.js";
import { FileTree } from "../../lib/images/file-tree.js";
import { LABELS } from "../../lib/images/labels.js";
import type { ImageSource } from "../../lib/images/read-image.js";
import { checkImageName } from "../../lib/images/reference.js";
import { registryFilesByImage } from "../../lib/images/registry-files.js";
import type { Entries } from "../../lib/images/tar.js";
import { type AppWithImages, addonApp, type ChosenAddon, chooseAddons } from "./addons/index.js";
import { assemble, type Edits, type Parts } from "./assemble.js";
import { fetchDebianPrograms } from "./debian-programs.js";
import { findVersions } from "./find-versions.js";
import { flannelApp } from "./flannel.js";
import { partOf } from "./portable-programs.js";
import * as releases from "./releases.js";
import type { Versions } from "./versions.js";

export { NEWEST_KNOWN_MINOR, parseKubernetesVersion } from "./versions.js";

export interface BaseImageRequest {
  kubernetesVersion: string;
  /** Each override is PART=VERSION. */
  overrides?: string[];
  /** Each add-on is NAME or NAME=VERSION. */
  addons?: string[];
  architectures: string[];
  edits?: Edits;
}

export interface BaseImage extends ImageSource {
  versions: Versions;
}

async function treeOf(tars: Downloaded[], scratch: BlobStore): Promise<FileTree> {
  const tree = new FileTree();
  for (const { file } of tars) await tree.unpack(readChunks(file), scratch);
  return tree;
}

const pick = (tree: FileTree, folder: string, names: string[]): Entries =>
  Object.fromEntries(names.map((name) => [name, partOf(tree, `${folder}/${name}`, name)]));

/** The pod network comes first. It is Flannel, unless an add-on takes its place. */
async function upstreamApps(
  versions: Versions,
  addons: ChosenAddon[],
  downloads: Downloads,
  scratch: BlobStore,
): Promise<AppWithImages[]> {
  const hasNetwork = addons.some(({ name }) => POD_NETWORKS.includes(name));
  const apps = hasNetwork ? [] : [await flannelApp(await downloads.text(releases.flannelManifest(versions)))];
  for (const addon of addons) apps.push(await addonApp(addon, downloads, scratch));
  return apps;
}

async function upstreamParts(
  { versions, addons }: { versions: Versions; addons: ChosenAddon[] },
  architecture: string,
  downloads: Downloads,
  scratch: BlobStore,
): Promise<Parts & { debianVersions: Record<string, string> }> {
  const release = releases.releasesOf(versions, architecture);
  const unpacked = async (each: releases.Release): Promise<FileTree> =>
    treeOf([await downloads.file(...each)], scratch);
  const systemOf = async (name: string): Promise<FileTree> =>
    treeOf((await downloads.image(checkImageName(name), architecture)).layers, scratch);
  // The apps' files are small, so a wrong version of an add-on is reported before the large downloads.
  const apps = await upstreamApps(versions, addons, downloads, scratch);
  const [podNetwork, ...others] = apps.map(({ app }) => app);
  const nodePrograms: Entries = {};
  for (const name of ["kubeadm", "kubelet", "kubectl"]) {
    nodePrograms[name] = await downloads.file(...releases.kubernetesRelease(name, versions.kubernetes, architecture));
  }
  const controlPlane = releases.controlPlaneImages(versions).map((name) => checkImageName(name));
  const images = [];
  for (const reference of [...apps.flatMap((app) => app.images), ...controlPlane]) {
    images.push(await downloads.image(reference, architecture));
  }
  const containerd = pick(await unpacked(release.containerd), "bin", ["containerd", "containerd-shim-runc-v2", "ctr"]);
  const plugins = await unpacked(release.cni);
  const pluginNames = [...plugins.entries.keys()].filter((name) => /^[a-z-]+$/.test(name));
  const debian = await fetchDebianPrograms(architecture, downloads, scratch);
  return {
    architecture,
    runtime: {
      name: "containerd",
      version: versions.containerd,
      programs: { ...containerd, runc: await downloads.file(...release.runc) },
    },
    cniPlugins: pick(plugins, "", pluginNames),
    nodePrograms: { ...nodePrograms, ...pick(await unpacked(release.crictl), "", ["crictl"]) },
    helm: partOf(await unpacked(release.helm), `linux-${architecture}/helm`, "helm"),
    registry: partOf(await unpacked(release.registry), "registry", "registry"),
    proxySystem: await systemOf(releases.proxyImage(versions)),
    debianSystem: debian.tree,
    debianVersions: debian.versions,
    firewallSystem: await systemOf(releases.kubeProxyImage(versions)),
    containerImages: registryFilesByImage(images),
    podNetwork: required(podNetwork, "the pod network"),
    addons: others,
  };
}

/** The programs whose versions no other label and no container image's tag gives, for the image's list of parts. */
const partLabels = (
  { runc, cni, crictl, registry, haproxy, helm }: Versions,
  debianVersions: Record<string, string>,
): Record<string, string> =>
  Object.fromEntries(
    Object.entries({ runc, "cni-plugins": cni, crictl, distribution: registry, haproxy, helm, ...debianVersions }).map(
      ([name, version]) => [LABELS.partPrefix + name, version],
    ),
  );

/** Creates a base image from upstream's releases. Nothing that is downloaded is run. */
export async function createBaseImage(request: BaseImageRequest, downloads: Downloads): Promise<BaseImage> {
  const versions = await findVersions(request.kubernetesVersion, request.overrides ?? [], downloads);
  const addons = chooseAddons(request.addons ?? [], versions.kubernetes);
  const specs: ImageSpec[] = [];
  for (const architecture of request.architectures) {
    await BlobStore.temporarily(async (scratch) => {
      const parts = await upstreamParts({ versions, addons }, architecture, downloads, scratch);
      const spec = await assemble(parts, versions, request.edits);
      const Labels = { ...spec.config.Labels, ...partLabels(versions, parts.debianVersions) };
      specs.push({ ...spec, config: { ...spec.config, Labels } });
    });
  }
  return { ...composeImage(specs), versions };
}

/**
 * Downloads one program for this machine, and returns its path. If the release is a tar archive, `inner` is its path
 * there.
 */
export async function upstreamProgram(
  downloads: Downloads,
  release: releases.Release,
  inner?: string,
): Promise<string> {
  const folder = await cached("program", release, (into) =>
    BlobStore.temporarily(async (scratch) => {
      const downloaded = await downloads.file(...release);
      const { file } = inner ? partOf(await treeOf([downloaded], scratch), inner, inner) : downloaded;
      await copyFile(file, join(into, "program"));
      await chmod(join(into, "program"), 0o755);
    }),
  );
  return join(folder, "program");
}

export function upstreamHelm(downloads: Downloads): Promise<string> {
  const platform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
  return upstreamProgram(downloads, releases.helmRelease(platform), `${platform}/helm`);
}
