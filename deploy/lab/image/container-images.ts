import { basename, join } from "node:path";
import { required } from "../../../lib/errors.js";
import { encodeImage } from "../../../lib/images/compose-image.js";
import type { RunSettings } from "../../../lib/images/documents.js";
import type { FileTree } from "../../../lib/images/file-tree.js";
import { type MadeLayer, makeLayer } from "../../../lib/images/layer.js";
import type { ContainerImage } from "../../../lib/images/registry-files.js";
import { type Entries, filesOf, moved } from "../../../lib/images/tar.js";
import { runTool } from "../../../lib/programs.js";
import { packagedFiles } from "../../base-image/assemble.js";
import { firewallExtensions, librariesOf } from "../../base-image/portable-programs.js";
import type { Versions } from "../../base-image/versions.js";
import { CONTROL_PLANE, type Sources } from "./sources.js";

const PROGRAMS = "usr/local/bin";
const LIBRARIES = "lib/x86_64-linux-gnu";
const GLIBC: string[] = ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2"];
const PATH: string = `PATH=/${PROGRAMS}:/usr/sbin:/usr/bin:/bin`;

function glibcFiles({ bookworm }: Sources): Entries {
  return {
    ...moved(filesOf(join(bookworm, LIBRARIES), GLIBC), LIBRARIES),
    ...moved(filesOf(join(bookworm, LIBRARIES), ["ld-linux-x86-64.so.2"]), "lib64"),
    "etc/nsswitch.conf": { text: "hosts: files dns\n" },
    tmp: { folder: 0o1777 },
  };
}

async function busyboxFiles({ trixie }: Sources): Promise<Entries> {
  const file = join(trixie, "usr/bin/busybox");
  const applets = (await runTool(file, ["--list"])).trim().split("\n");
  return {
    ...Object.fromEntries(applets.map((name) => [`bin/${name}`, { link: "busybox" }])),
    "bin/busybox": { file },
    "etc/passwd": { text: "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n" },
    "etc/group": { text: "root:x:0:\nnobody:x:65534:\n" },
    root: { folder: 0o700 },
    tmp: { folder: 0o1777 },
  };
}

/** `wrapper` is the script that stands behind each iptables command. It needs a shell in the image. */
async function firewallFiles({ bookworm }: Sources, system: FileTree, wrapper: Entries): Promise<Entries> {
  const names = ["xtables-legacy-multi", "xtables-nft-multi", "nft", "ipset", "conntrack"];
  const programs = names.map((name) => `usr/sbin/${name}`);
  const commands = ["iptables", "ip6tables"].flatMap((name) => [name, `${name}-save`, `${name}-restore`]);
  const extensions = firewallExtensions(system);
  return {
    ...filesOf(bookworm, programs),
    ...moved(wrapper, "usr/sbin"),
    ...Object.fromEntries(commands.map((name) => [`usr/sbin/${name}`, { link: "iptables-wrapper" }])),
    ...extensions,
    ...moved(await librariesOf(system, [...programs, ...Object.keys(extensions)]), LIBRARIES),
  };
}

export function containerImage(name: string, layers: MadeLayer[], settings: RunSettings): ContainerImage {
  const [repository = "", tag = ""] = name.split(":");
  const { manifest, config } = encodeImage({ architecture: "amd64", layers, config: { Env: [PATH], ...settings } });
  const { digest } = manifest.descriptor;
  const blobs: Entries = { [config.descriptor.digest]: { text: String(config.bytes) } };
  for (const layer of layers) blobs[layer.digest] = { file: layer.file };
  return { repository, tag, digest, manifests: { [digest]: { text: String(manifest.bytes) } }, blobs };
}

/** Makes an image of one program that needs only glibc, and that a user other than root may run. */
export async function programImage(name: string, file: string, sources: Sources): Promise<ContainerImage> {
  const program = basename(file);
  const layers = [await makeLayer(glibcFiles(sources)), await makeLayer({ [`${PROGRAMS}/${program}`]: { file } })];
  return containerImage(name, layers, { Entrypoint: [program] });
}

/** Makes every image that a node pulls, on shared lower layers. `system` is the tree of Debian bookworm's packages. */
export async function containerImages(
  sources: Sources,
  system: FileTree,
  versions: Versions,
): Promise<ContainerImage[]> {
  const { kubernetes, addons, trixie } = sources;
  const scripts = await packagedFiles("deploy", "lab", "image", "containers");
  const script = (name: string): Entries => ({ [name]: required(scripts[`${name}.sh`], name) });
  const [glibc, busybox, firewall] = await Promise.all([
    makeLayer(glibcFiles(sources)),
    busyboxFiles(sources).then(makeLayer),
    firewallFiles(sources, system, script("iptables-wrapper")).then(makeLayer),
  ]);
  const programs = (folder: string, ...names: string[]): Entries => moved(filesOf(folder, names), PROGRAMS);
  const image = async (name: string, lower: MadeLayer[], top: Entries, entrypoint: string): Promise<ContainerImage> =>
    containerImage(name, [...lower, await makeLayer(top)], { Entrypoint: [entrypoint] });
  const component = (name: string, lower: MadeLayer[]): Promise<ContainerImage> =>
    image(`${name}:v${versions.kubernetes}`, lower, programs(kubernetes, name), name);
  return Promise.all([
    ...CONTROL_PLANE.map((name) => component(name, [glibc])),
    component("kube-proxy", [glibc, firewall, busybox]),
    image(`etcd:${versions.etcd}`, [glibc], programs(join(trixie, "usr/bin"), "etcd", "etcdctl", "etcdutl"), "etcd"),
    image(
      `coredns/coredns:${versions.coredns}`,
      [busybox],
      { ...programs(addons, "coredns"), ...script("coredns") },
      "/coredns",
    ),
    image(`pause:${versions.pause}`, [busybox], script("pause"), "/pause"),
    image("slipway/pod-network:v1", [glibc, firewall, busybox], script("pod-network"), "/pod-network"),
    containerImage("library/busybox:lab", [busybox], { Cmd: ["sh"] }),
  ]);
}
