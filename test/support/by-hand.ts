import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { expect } from "vitest";
import { parse, stringify } from "yaml";
import { tarOf } from "../../lib/images/tar.js";
import { packagePath } from "../../lib/package-path.js";
import { labSources } from "./lab-sources.js";
import { SLIPWAY } from "./real-lab.js";

export const under = (folder, entries) =>
  Object.fromEntries(Object.entries(entries).map(([name, entry]) => [`${folder}/${name}`, entry]));

/** The container images as an OCI layout, under the makers' names. */
function layoutOf(images) {
  const entries = { "oci-layout": { text: '{"imageLayoutVersion": "1.0.0"}' } };
  const manifests = images.map(({ repository, tag, digest, manifests, blobs }) => {
    for (const [name, entry] of Object.entries({ ...manifests, ...blobs }))
      entries[`blobs/${name.replace(":", "/")}`] = entry;
    const annotations = { "io.containerd.image.name": `registry.k8s.io/${repository}:${tag}` };
    return {
      mediaType: JSON.parse(manifests[digest].text).mediaType,
      digest,
      size: manifests[digest].text.length,
      annotations,
    };
  });
  return { ...entries, "index.json": { text: JSON.stringify({ schemaVersion: 2, manifests }) } };
}

interface KubeadmSettings {
  controlPlaneEndpoint?: string;
  apiServerArguments?: Record<string, string>;
  certSANs?: string[];
  /** Further fields of the ClusterConfiguration. */
  cluster?: object;
  /** The folder for the programs. */
  programs?: string;
  /** The line of containerd's configuration about registries. */
  registry?: string;
}

const FILES = {
  "etc/containerd/config.toml": `version = 2
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "registry.k8s.io/pause:3.10"
    restrict_oom_score_adj = true
    cni.bin_dir = "/opt/cni/bin"
    registry.config_path = "/etc/containerd/certs.d"
    containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", options = { SystemdCgroup = true } }`,
  "usr/lib/systemd/system/containerd.service":
    "[Service]\nType=notify\nExecStart=/usr/bin/containerd\nKillMode=process\nDelegate=yes",
  // Laid out as the makers' packages have them.
  "usr/lib/systemd/system/kubelet.service": "[Service]\nExecStart=/usr/bin/kubelet\nRestart=always\nRestartSec=2",
  "usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": `[Service]
    EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
    ExecStart=
    ExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS`,
  "root/pod-network.yaml": readFileSync(packagePath("deploy/lab/image/pod-network/pod-network.yaml"), "utf8").replace(
    "sea.hub:5000",
    "registry.k8s.io",
  ),
};

function kubeadmConfig({
  controlPlaneEndpoint,
  apiServerArguments = {},
  certSANs,
  cluster: more,
}: KubeadmSettings): string {
  const extraArgs = Object.entries({ "event-ttl": "2h", ...apiServerArguments }).map(([name, value]) => ({
    name,
    value,
  }));
  const cluster = parse(`{ apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.33.4,
    networking: { podSubnet: 10.244.0.0/16 }, etcd: { local: { imageTag: 3.5.16-0 } } }`);
  return [
    { ...cluster, ...more, controlPlaneEndpoint, apiServer: { extraArgs, certSANs } },
    parse(`{ apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, failSwapOn: false, maxPods: 99,
       evictionHard: { nodefs.available: 0% }, imageGCHighThresholdPercent: 100 }`),
    parse(`{ apiVersion: kubeproxy.config.k8s.io/v1alpha1, kind: KubeProxyConfiguration,
       conntrack: { maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s } }`),
  ]
    .map((document) => stringify(document))
    .join("---\n");
}

export async function sendFiles(lab, number, entries) {
  const unpack = ["tar", "-x", "--no-overwrite-dir", "-C", "/"];
  const child = spawn(SLIPWAY[0], [SLIPWAY[1], "lab", "exec", `host${number}`, "--", ...unpack], {
    env: lab.env,
    stdio: ["pipe", "inherit", "inherit"],
  });
  Readable.from(tarOf(entries)).pipe(child.stdin);
  expect((await once(child, "close"))[0]).toBe(0);
}

/** A cluster of 1.33.4 with one master, made with plain kubeadm and no part of Slipway. */
export async function installByHand(lab, master, workers, settings: KubeadmSettings = {}) {
  const { parts, images } = await labSources("1.33.4");
  const { programs = "usr/bin", registry } = settings;
  const adapted = (text) =>
    text.replaceAll("=/usr/bin/", `=/${programs}/`).replace(/registry\.config_path.*/, registry ?? "$&");
  const entries = {
    ...under(programs, { ...parts.runtime.programs, ...parts.nodePrograms }),
    // The lab's pod network mounts the host's kubectl from here.
    "usr/bin/kubectl": parts.nodePrograms.kubectl,
    ...under("opt/cni/bin", parts.cniPlugins),
    ...under("root/images", layoutOf(images)),
    "root/kubeadm.yaml": { text: kubeadmConfig(settings) },
    ...Object.fromEntries(Object.entries(FILES).map(([path, text]) => [path, { text: `${adapted(text)}\n` }])),
  };
  for (const number of [master, ...workers]) {
    await sendFiles(lab, number, entries);
    await lab.onHost(
      number,
      `set -e; echo 1 >/proc/sys/net/ipv4/ip_forward; systemctl daemon-reload; systemctl start containerd
       tar -c -C /root/images oci-layout index.json blobs | ctr -n k8s.io images import -`,
    );
  }
  const lenient = "--ignore-preflight-errors=SystemVerification,NumCPU,Mem";
  await lab.onHost(master, `kubeadm init --config /root/kubeadm.yaml ${lenient}`);
  await lab.onHost(master, "KUBECONFIG=/etc/kubernetes/admin.conf kubectl apply -f /root/pod-network.yaml");
  const join = await lab.onHost(master, "kubeadm token create --print-join-command");
  for (const number of workers) await lab.onHost(number, `${join.trim()} ${lenient}`);
}

/**
 * The same cluster with what sealer adds to one, as its source has it; sealer itself is not run. The API server names the
 * first master's etcd, the keys have copies in the data folder and in the homes, and a ConfigMap has the SSH password.
 */
export async function installLikeSealer(lab, master, workers) {
  const address = lab.address(master);
  for (const number of [master, ...workers])
    await lab.onHost(number, `echo '${address} apiserver.cluster.local #hostalias-set-by-sealer' >>/etc/hosts`);
  await installByHand(lab, master, workers, {
    controlPlaneEndpoint: "apiserver.cluster.local:6443",
    apiServerArguments: { "etcd-servers": `https://${address}:2379` },
  });
  await lab.onHost(
    master,
    `set -e; cd /etc/kubernetes
     # sealer 0.9 and later use the rootfs. 0.8 uses the folder above it, here under sealer's default name for a cluster.
     for folder in /var/lib/sealer/data/{lab/rootfs,my-cluster}; do
       mkdir -p $folder; cp -a pki {admin,controller-manager,scheduler,kubelet}.conf $folder
     done
     for home in /root /home/operator; do install -D admin.conf $home/.kube/config; done
     kubectl --kubeconfig admin.conf -n kube-system create configmap sealer-clusterfile --from-literal='Clusterfile=passwd: ${lab.ssh.passwd}'`,
  );
}
