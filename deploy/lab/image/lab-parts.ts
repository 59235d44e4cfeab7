import { readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { cached } from "../../../lib/cache.js";
import { minorOf } from "../../../lib/cluster/kubernetes-version.js";
import { sha256 } from "../../../lib/digest.js";
import { FileTree, readFolder } from "../../../lib/images/file-tree.js";
import { registryFiles } from "../../../lib/images/registry-files.js";
import { filesOf } from "../../../lib/images/tar.js";
import { type Parts, packagedFiles } from "../../base-image/assemble.js";
import { emptyDebianSystem } from "../../base-image/debian-programs.js";
import type { Versions } from "../../base-image/versions.js";
import type { Report } from "../report.js";
import { containerImages } from "./container-images.js";
import { CNI_PLUGINS, debianTree, NODE_PROGRAMS, type Sources, upstreamVersion } from "./sources.js";

// The first bytes of an entry in an ELF file's table of needed versions: the hash of the name, and no flags.
const NEEDS_GLIBC_2_38: Buffer = Buffer.from("b89196060000", "hex");
const NEEDS_GLIBC_2_2_5: Buffer = Buffer.from("751a69090000", "hex");
const NAME_FIELD = 8;
const C23_STRTOL = "__isoc23_strtol";

/**
 * Upstream's runc is static, and runs on any host. Debian's needs glibc 2.38, which Debian 12 lacks, for one function:
 * C23's strtol, which also reads binary numbers. This copy is bound to the plain strtol. A loader of its own would not
 * do, since runc starts itself again through /proc/self/exe.
 */
async function runcForDebian12(original: string): Promise<string> {
  const program = await readFile(original);
  const [newer, older] = [program.indexOf(NEEDS_GLIBC_2_38), program.indexOf(NEEDS_GLIBC_2_2_5)];
  const symbol = program.indexOf(`${C23_STRTOL}\0`);
  if ([newer, older, symbol].includes(-1)) return original;
  for (const field of [0, NAME_FIELD]) program.copy(program, newer + field, older + field, older + field + 4);
  program.write("strtol\0", symbol);
  const name = basename(original);
  const folder = await cached(name, sha256(program), (into) => writeFile(join(into, name), program, { mode: 0o755 }));
  return join(folder, name);
}

const LAST_MINOR_WITH_CRICTL = 30;
const FIRST_MINOR_ON_CONTAINERD_2 = 31;

/** Reading a file costs its digest, and Perl and the C library bring thousands that no program loads. */
const mayBeLoaded = (path: string): boolean =>
  /^(etc\b.*|usr(\/(s?bin|lib64|lib|lib\/[^/]+-linux-gnu)(\/[^/]+)?)?)$/.test(path);

export const debianSystemIn = async (folder: string): Promise<FileTree> =>
  emptyDebianSystem().apply(await readFolder(folder, mayBeLoaded, false));

const labFiles = (folder: string): ReturnType<typeof packagedFiles> => packagedFiles("deploy", "lab", "image", folder);

/** Picks containerd 2.1 and runc 1.3, or containerd 1.7 and runc 1.1 for old Kubernetes versions and for Docker. */
async function containerdFor(kubernetes: string, { bookworm, trixie, forky }: Sources): Promise<Parts["runtime"]> {
  const isOld = minorOf(kubernetes) < FIRST_MINOR_ON_CONTAINERD_2;
  const tree = isOld ? trixie : forky;
  const runc = isOld ? join(bookworm, "usr/sbin/runc") : await runcForDebian12(join(forky, "usr/sbin/runc"));
  const programs = filesOf(join(tree, "usr/bin"), ["containerd", "containerd-shim-runc-v2", "ctr"]);
  return {
    name: "containerd",
    version: await upstreamVersion(tree, "containerd"),
    programs: { ...programs, ...filesOf(dirname(runc), ["runc"]) },
  };
}

/** Takes the image's parts from Debian and conda-forge, and makes container images of their programs. */
export async function labParts(sources: Sources, versions: Versions): Promise<Parts> {
  const { kubernetes, addons, bookworm, trixie } = sources;
  const system = new FileTree().apply(await readFolder(bookworm));
  const crictl = minorOf(versions.kubernetes) <= LAST_MINOR_WITH_CRICTL ? await labFiles("crictl") : {};
  return {
    architecture: "amd64",
    runtime: await containerdFor(versions.kubernetes, sources),
    cniPlugins: filesOf(addons, CNI_PLUGINS),
    nodePrograms: { ...filesOf(kubernetes, NODE_PROGRAMS), ...crictl },
    helm: { file: join(addons, "helm") },
    registry: { file: join(trixie, "usr/bin/docker-registry") },
    proxySystem: system,
    debianSystem: await debianSystemIn(sources.debian),
    firewallSystem: system,
    containerImages: [Object.assign({}, ...(await containerImages(sources, system, versions)).map(registryFiles))],
    podNetwork: {
      name: "pod-network",
      type: "kube",
      launched: ["pod-network.yaml"],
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
