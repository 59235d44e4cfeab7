import { existsSync } from "node:fs";
import { link, mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { cached } from "../../../lib/cache.js";
import { type Suite, unpackPackages } from "../../../lib/download/debian-packages.js";
import { badInput, SlipwayError } from "../../../lib/errors.js";
import { runTool } from "../../../lib/programs.js";
import { DEBIAN_PACKAGES, DEBIAN_SUITE } from "../../base-image/debian-programs.js";
import type { Report } from "../report.js";

/** The user's settings may name a mirror or a proxy. micromamba fails if it is given a file that does not exist. */
function userSettings(name: string): string | undefined {
  const file = join(homedir(), name);
  return existsSync(file) ? file : undefined;
}

/** Runs `micromamba create` with these arguments, and writes only in `work`. Returns the prefix and the unpacked packages. */
export async function createCondaPrefix(work: string, args: string[]): Promise<{ prefix: string; unpacked: string }> {
  const [prefix, unpacked] = [join(work, "prefix"), join(work, "packages")];
  await mkdir(work);
  const env = {
    CONDARC: userSettings(".condarc"),
    MAMBARC: userSettings(".mambarc"),
    ...process.env,
    MAMBA_ROOT_PREFIX: work,
    CONDA_PKGS_DIRS: unpacked,
    // micromamba lists every prefix that it makes in the home folder.
    HOME: work,
    XDG_CACHE_HOME: work,
  };
  const options = ["--yes", "--override-channels", "--channel", "conda-forge"];
  await runTool("micromamba", ["create", ...options, "--prefix", prefix, ...args], { env });
  return { prefix, unpacked };
}

/** Returns a cached folder with just these files of these conda-forge packages, each under its base name. */
export function condaPrograms(name: string, packages: string[], files: string[], onFetch: () => void): Promise<string> {
  return cached(name, [packages, files], async (folder) => {
    onFetch();
    const work = join(folder, ".micromamba");
    const { prefix } = await createCondaPrefix(work, ["--no-deps", ...packages]);
    for (const file of files) await link(join(prefix, file), join(folder, basename(file)));
    await rm(work, { recursive: true });
  });
}

export const CONTROL_PLANE: string[] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
export const NODE_PROGRAMS: string[] = ["kubeadm", "kubelet", "kubectl"];
export const CNI_PLUGINS: string[] = ["bridge", "host-local", "loopback", "portmap"];

const KNOWN_VERSIONS = "1.34.3, 1.33.4, 1.32.3, 1.31.4, 1.30.3, 1.29.4, 1.25.3, 1.24.3, 1.23.6 or 1.22.4";

// Bookworm's versions are too old, and its busybox crashes on `wget -T`. Unlike trixie's runc, these run on its glibc.
const TRIXIE: string[] = ["containerd", "docker-registry", "etcd-server", "etcd-client", "busybox-static"];
const FORKY: string[] = ["containerd", "runc"];
const BOOKWORM: string[] = [
  ...["runc", "libc6"],
  ...["iptables", "libxtables12", "libip4tc2", "libip6tc2", "libnftnl11", "ipset", "libipset13"],
  ...["nftables", "libnftables1", "libjansson4", "libgmp10", "libedit2", "libbsd0", "libmd0", "libtinfo6"],
  ...["conntrack", "libnetfilter-conntrack3", "libnfnetlink0", "libmnl0"],
  ...["haproxy", "libcrypt1", "liblua5.3-0", "libpcre2-8-0", "libssl3", "libgcc-s1", "libstdc++6"],
  ...["libopentracing-c-wrapper0", "libopentracing1"],
  ...["libsystemd0", "libcap2", "libgcrypt20", "libgpg-error0", "liblz4-1", "liblzma5", "libzstd1"],
];

/** Folders of programs. The Debian ones are laid out as a root file system. */
export interface Sources {
  kubernetes: string;
  addons: string;
  bookworm: string;
  trixie: string;
  forky: string;
  /** The packages that `image create` takes from Debian too. */
  debian: string;
}

export async function kubernetesPrograms(version: string, report: Report): Promise<string> {
  const packages = ["server", "node", "client"].map((part) => `kubernetes-${part}==${version}`);
  const files = [...CONTROL_PLANE, ...NODE_PROGRAMS, "kube-proxy"].map((name) => `bin/${name}`);
  try {
    return await condaPrograms(`kubernetes-${version}`, packages, files, () =>
      report(`fetching Kubernetes ${version}`),
    );
  } catch (error) {
    const output = error instanceof SlipwayError ? (error.problems[0]?.output ?? "") : "";
    if (!/does not exist|nothing provides/.test(output)) throw error;
    const message = `conda-forge has no Kubernetes ${version}`;
    throw badInput({ code: "BAD_KUBERNETES_VERSION", message, next: `choose ${KNOWN_VERSIONS}` });
  }
}

/** Fetches CoreDNS, the CNI plugins, Helm and grpcurl together, because each request reads the channel's whole index. */
export function addonPrograms(report: Report): Promise<string> {
  const files = ["bin/coredns", "bin/grpcurl", "bin/helm", ...CNI_PLUGINS.map((name) => `lib/cni/${name}`)];
  return condaPrograms("addons", ["coredns", "grpcurl", "cni-plugins", "kubernetes-helm<4"], files, () =>
    report("fetching CoreDNS, the CNI plugins, Helm and grpcurl"),
  );
}

export function debianTree(suite: Suite, packages: string[], report: Report): Promise<string> {
  return cached(`debian-${suite}`, packages, async (folder) => {
    report(`fetching ${packages.length} packages of Debian ${suite}`);
    const unpacked = join(folder, ".packages");
    await writeFile(join(folder, "versions.json"), JSON.stringify(await unpackPackages(suite, packages, unpacked)));
    for (const name of await readdir(unpacked)) await runTool("cp", ["-alT", join(unpacked, name), folder]);
    await rm(unpacked, { recursive: true });
  });
}

/** Returns the upstream version of a package in a Debian folder, such as 3.5.16. */
export async function upstreamVersion(tree: string, name: string): Promise<string> {
  const versions = JSON.parse(await readFile(join(tree, "versions.json"), "utf8")) as Record<string, string>;
  return /\d+\.\d+\.\d+/.exec(versions[name] ?? "")?.[0] ?? "";
}

export async function fetchSources(version: string, report: Report): Promise<Sources> {
  const fetches = [
    kubernetesPrograms(version, report),
    addonPrograms(report),
    debianTree("bookworm", BOOKWORM, report),
    debianTree("trixie", TRIXIE, report),
    debianTree("forky", FORKY, report),
    debianTree(DEBIAN_SUITE, DEBIAN_PACKAGES, report),
  ] as const;
  // Waiting for all of them first means that an error leaves no download running.
  await Promise.allSettled(fetches);
  const [kubernetes, addons, bookworm, trixie, forky, debian] = await Promise.all(fetches);
  return { kubernetes, addons, bookworm, trixie, forky, debian };
}
