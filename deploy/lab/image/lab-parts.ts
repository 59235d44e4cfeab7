import { join } from "node:path";
import { minorOf } from "../../../lib/cluster/kubernetes-version.js";
import { FileTree, readFolder } from "../../../lib/oci/file-tree.js";
import { registryFiles } from "../../../lib/oci/registry-files.js";
import { filesOf } from "../../../lib/tar/write-tar.js";
import { type Parts, packagedFiles } from "../../base-image/assemble.js";
import type { Versions } from "../../base-image/versions.js";
import type { Report } from "../report.js";
import { containerImages } from "./container-images.js";
import { CNI_PLUGINS, debianTree, NODE_PROGRAMS, type Sources, upstreamVersion } from "./sources.js";

const LAST_MINOR_WITH_CRICTL = 30;

const labFiles = (folder: string): ReturnType<typeof packagedFiles> => packagedFiles("deploy", "lab", "image", folder);

/** From Debian and conda-forge, with container images made of their programs. */
export async function labParts(sources: Sources, versions: Versions): Promise<Parts> {
  const { kubernetes, addons, bookworm, trixie } = sources;
  const system = new FileTree().apply(await readFolder(bookworm));
  // kube-proxy's image here speaks to the legacy tables only.
  system.entries.delete("usr/sbin/xtables-nft-multi");
  const programs = {
    ...filesOf(join(trixie, "usr/bin"), ["containerd", "containerd-shim-runc-v2", "ctr"]),
    ...filesOf(join(bookworm, "usr/sbin"), ["runc"]),
  };
  const crictl = minorOf(versions.kubernetes) <= LAST_MINOR_WITH_CRICTL ? await labFiles("crictl") : {};
  return {
    architecture: "amd64",
    runtime: { name: "containerd", version: await upstreamVersion(trixie, "containerd"), programs },
    cniPlugins: filesOf(addons, CNI_PLUGINS),
    nodePrograms: { ...filesOf(kubernetes, NODE_PROGRAMS), ...crictl },
    helm: { file: join(addons, "helm") },
    registry: { file: join(trixie, "usr/bin/docker-registry") },
    proxySystem: system,
    firewallSystem: system,
    containerImages: [Object.assign({}, ...(await containerImages(sources, system, versions)).map(registryFiles))],
    podNetwork: {
      name: "pod-network",
      type: "kube",
      launched: "pod-network.yaml",
      files: await labFiles("pod-network"),
    },
  };
}

export async function withDocker(parts: Parts, report: Report): Promise<Parts> {
  const tree = await debianTree("bookworm", ["docker.io"], report);
  const { runc, ...others } = parts.runtime.programs;
  const programs = {
    ...others,
    ...(runc && { "runc.bin": runc }),
    ...filesOf(join(tree, "usr/bin"), ["docker"]),
    ...filesOf(join(tree, "usr/sbin"), ["dockerd"]),
  };
  const runtime = { name: "docker", version: await upstreamVersion(tree, "docker.io"), programs };
  return { ...parts, runtime, files: await labFiles("docker") };
}
