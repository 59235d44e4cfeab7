import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { runTool } from "../../lib/cache/run-tool.js";
import { failed } from "../../lib/errors/slipway-error.js";
import { packagePath } from "../../lib/paths/package-path.js";
import { type Entries, filesIn, type Layer, makeLayer, named } from "./layer.js";
import { GLIBC, LIBRARY_FOLDER, LOADER, librariesOf } from "./libraries.js";
import type { ImageSpec } from "./oci.js";
import { CONTROL_PLANE, type Sources, upstreamVersion } from "./sources.js";

export interface ImageTags {
  kubernetes: string;
  pause: string;
  coredns: string;
  etcd: string;
}

const PROGRAMS = "usr/local/bin";

/** pause and CoreDNS go under the tags that this kubeadm asks for. etcd has its own, since kubeadm picks flags by it. */
export async function imageTags({ kubernetes, trixie }: Sources, version: string): Promise<ImageTags> {
  const wanted = await runTool(join(kubernetes, "kubeadm"), [
    "config",
    "images",
    "list",
    "--kubernetes-version",
    version,
  ]);
  const tagOf = (name: string): string => {
    const tag = new RegExp(`/${name}:(\\S+)$`, "m").exec(wanted)?.[1];
    if (tag) return tag;
    throw failed({ code: "UNEXPECTED_KUBEADM", message: `kubeadm ${version} lists no ${name} image` });
  };
  const etcd = `${await upstreamVersion(trixie, "etcd-server")}-0`;
  return { kubernetes: `v${version}`, pause: tagOf("pause"), coredns: tagOf("coredns"), etcd };
}

function glibcFiles({ bookworm }: Sources): Entries {
  const folder = join(bookworm, LIBRARY_FOLDER);
  return {
    ...filesIn(LIBRARY_FOLDER, named(folder, GLIBC)),
    ...filesIn("lib64", named(folder, [LOADER])),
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

async function firewallFiles({ bookworm }: Sources): Promise<Entries> {
  const [programs, extensions] = [["xtables-legacy-multi", "conntrack"], `usr/${LIBRARY_FOLDER}/xtables`];
  const commands = ["iptables", "ip6tables"].flatMap((name) => [name, `${name}-save`, `${name}-restore`]);
  const paths = programs.map((name) => `usr/sbin/${name}`);
  return {
    ...filesIn("usr/sbin", named(join(bookworm, "usr/sbin"), programs)),
    ...Object.fromEntries(commands.map((name) => [`usr/sbin/${name}`, { link: "xtables-legacy-multi" }])),
    ...filesIn(extensions, named(join(bookworm, extensions), await readdir(join(bookworm, extensions)))),
    ...filesIn(LIBRARY_FOLDER, await librariesOf(bookworm, paths)),
  };
}

async function script(name: string): Promise<Entries> {
  const text = await readFile(packagePath("deploy", "base-image", "containers", `${name}.sh`), "utf8");
  return { [name]: { text, mode: 0o755 } };
}

/** Every image that a node pulls, by `<repository>:<tag>`. They share their lower layers. */
export async function containerImages(sources: Sources, tags: ImageTags): Promise<Record<string, ImageSpec>> {
  const { kubernetes, addons, trixie } = sources;
  const [glibc, busybox, firewall] = await Promise.all([
    makeLayer(glibcFiles(sources)),
    busyboxFiles(sources).then(makeLayer),
    firewallFiles(sources).then(makeLayer),
  ]);
  const programs = (folder: string, ...names: string[]): Entries => filesIn(PROGRAMS, named(folder, names));
  const Env = [`PATH=/${PROGRAMS}:/usr/sbin:/usr/bin:/bin`];
  const image = async (
    reference: string,
    lower: Layer[],
    top: Entries,
    entrypoint: string,
  ): Promise<[string, ImageSpec]> => [
    reference,
    { layers: [...lower, await makeLayer(top)], config: { Env, Entrypoint: [entrypoint] } },
  ];
  const component = (name: string, lower: Layer[]): Promise<[string, ImageSpec]> =>
    image(`${name}:${tags.kubernetes}`, lower, programs(kubernetes, name), name);
  const [pause, podNetwork, coredns] = await Promise.all([script("pause"), script("pod-network"), script("coredns")]);
  const images = await Promise.all([
    ...CONTROL_PLANE.map((name) => component(name, [glibc])),
    component("kube-proxy", [glibc, firewall]),
    image(`etcd:${tags.etcd}`, [glibc], programs(join(trixie, "usr/bin"), "etcd", "etcdctl", "etcdutl"), "etcd"),
    image(`coredns/coredns:${tags.coredns}`, [busybox], { ...programs(addons, "coredns"), ...coredns }, "/coredns"),
    image(`pause:${tags.pause}`, [busybox], pause, "/pause"),
    image("slipway/pod-network:v1", [glibc, firewall, busybox], podNetwork, "/pod-network"),
  ]);
  return { ...Object.fromEntries(images), "library/busybox:lab": { layers: [busybox], config: { Env, Cmd: ["sh"] } } };
}
