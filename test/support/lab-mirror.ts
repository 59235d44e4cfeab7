import { execFile } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { packagedFiles } from "../../deploy/base-image/assemble.js";
import { chooseVersions } from "../../deploy/base-image/versions.js";
import { containerImage } from "../../deploy/lab/image/container-images.js";
import { locateNatsServer } from "../../lib/download/locate-nats-server.js";
import { makeLayer } from "../../lib/images/layer.js";
import { packagePath } from "../../lib/package-path.js";
import { labSources } from "./lab-sources.js";
import { type RealLab, SLIPWAY } from "./real-lab.js";
import { UpstreamMirror } from "./upstream-mirror.js";

export const FLANNEL = "ghcr.io/flannel-io/flannel:lab";

/** The lab's programs under the makers' names. Its pod network poses as Flannel. Gives the value for `--with`. */
async function layOut(mirror: UpstreamMirror, version: string, architectures: string[]): Promise<string> {
  const { parts, images } = await labSources(version);
  // Slipway and kubeadm act on these two versions, so the image must name the true ones.
  const etcd = images.find(({ repository }) => repository === "etcd").tag;
  const overrides = [`containerd=${parts.runtime.version}`, `etcd=${etcd}`];
  const versions = chooseVersions(version, overrides);
  const { registry, helm } = parts;
  const programs = { ...parts.runtime.programs, ...parts.cniPlugins, ...parts.nodePrograms, registry, helm };
  const { crictl } = await packagedFiles("deploy/lab/image/crictl");
  await mirror.addReleases(versions, architectures, programs, (architecture) => ({
    crictl: { ...crictl, text: `${crictl.text}# for ${architecture}\n` },
  }));
  await mirror.addDebianPrograms(architectures, () => parts.debianSystem.under(""));
  for (const image of images) {
    const { repository, tag } = image;
    const name = repository === "slipway/pod-network" ? FLANNEL : `registry.k8s.io/${repository}:${tag}`;
    mirror.addImage(name, image, architectures);
  }
  const proxy = containerImage(`haproxy:${versions.haproxy}`, [await makeLayer(parts.proxySystem.under(""))], {});
  mirror.addImage(`docker.io/library/haproxy:${versions.haproxy}`, proxy, architectures);
  const daemon = parts.podNetwork.files["pod-network.yaml"].text.replace(
    "- name: pod-network\n          #",
    "- name: kube-flannel\n          #",
  );
  const settings = `{ apiVersion: v1, kind: ConfigMap, metadata: { name: kube-flannel-cfg }, data: { net: '{ "Network": "10.244.0.0/16" }' } }`;
  mirror.addFlannelManifest(versions, `${daemon.replace(/sea.hub\S+/, FLANNEL)}---\n${settings}\n`);
  return overrides.join();
}

/** Runs `image create` against a mirror that holds the lab's programs. Gives the image's name in the lab's store. */
export async function createThroughMirror(lab: RealLab, version: string, architectures = ["amd64"]): Promise<string> {
  const folder = join(lab.home, `upstream-${version}`);
  const mirror = await new UpstreamMirror(join(folder, "mirror")).serve();
  try {
    const overrides = await layOut(mirror, version, architectures);
    const flags = ["--kubernetes", version, "--platform", architectures.join(), "--with", overrides];
    // The mirror's files are not the makers', and must not pass for them in the user's cache.
    const env = {
      ...lab.env,
      SLIPWAY_CACHE: join(folder, "cache"),
      SLIPWAY_NATS_SERVER: await locateNatsServer(process.env.SLIPWAY_NATS_SERVER ?? "", () => undefined),
    };
    await promisify(execFile)(SLIPWAY[0], [SLIPWAY[1], "image", "create", ...flags, "--mirror", mirror.url], { env });
    return `kubernetes:v${version}`;
  } finally {
    mirror.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The Clusterfile's documents that fit such an image to lab hosts, which share this machine's kernel and disk. */
export function createdImageSettings(version: string): object[] {
  const containerd = readFileSync(packagePath("deploy/base-image/rootfs/etc/containerd.toml"), "utf8")
    .replace("adj = false", "adj = true")
    .replace("@PAUSE_TAG@", chooseVersions(version).pause);
  return [
    ...["InitConfiguration", "JoinConfiguration"].map((kind) => ({
      kind,
      nodeRegistration: { ignorePreflightErrors: ["SystemVerification"] },
    })),
    { kind: "KubeletConfiguration", evictionHard: { "nodefs.available": "0%" }, imageGCHighThresholdPercent: 100 },
    {
      kind: "KubeProxyConfiguration",
      conntrack: { maxPerCore: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "0s" },
    },
    { kind: "Config", spec: { path: "etc/containerd.toml", data: containerd } },
  ];
}
