import { HELM_VERSION, type Versions } from "./versions.js";

/** The URL of a file, and the URL at which upstream publishes its SHA-256. */
export type Release = [url: string, checksums: string];

const github = (project: string, version: string): string =>
  `https://github.com/${project}/releases/download/v${version}`;
const beside = (url: string, suffix: string): Release => [url, `${url}.${suffix}`];

export const kubernetesRelease = (program: string, version: string, architecture: string): Release =>
  beside(`https://dl.k8s.io/release/v${version}/bin/linux/${architecture}/${program}`, "sha256");

/** This file names the newest release of a minor version, such as 1.37. */
export const newestPatchMarker = (minorVersion: string): string =>
  `https://dl.k8s.io/release/stable-${minorVersion}.txt`;

export const kubeadmConstants = (version: string): string =>
  `https://raw.githubusercontent.com/kubernetes/kubernetes/v${version}/cmd/kubeadm/app/constants/constants.go`;

/** `platform` is, for example, linux-amd64. */
export const helmRelease = (platform: string, version: string = HELM_VERSION): Release =>
  beside(`https://get.helm.sh/helm-v${version}-${platform}.tar.gz`, "sha256sum");

/** Upstream publishes no checksum for this manifest. */
export const flannelManifest = ({ flannel }: Versions): string =>
  `${github("flannel-io/flannel", flannel)}/kube-flannel.yml`;

export function releasesOf(
  { containerd, runc, cni, crictl, registry, helm }: Versions,
  architecture: string,
): Record<"containerd" | "runc" | "cni" | "crictl" | "registry" | "helm", Release> {
  const platform = `linux-${architecture}`;
  const runcFolder = github("opencontainers/runc", runc);
  return {
    // The static build is used, since the dynamic one needs a newer glibc than RHEL 8, Kylin and openEuler have.
    containerd: beside(
      `${github("containerd/containerd", containerd)}/containerd-static-${containerd}-${platform}.tar.gz`,
      "sha256sum",
    ),
    runc: [`${runcFolder}/runc.${architecture}`, `${runcFolder}/runc.sha256sum`],
    cni: beside(`${github("containernetworking/plugins", cni)}/cni-plugins-${platform}-v${cni}.tgz`, "sha256"),
    crictl: beside(`${github("kubernetes-sigs/cri-tools", crictl)}/crictl-v${crictl}-${platform}.tar.gz`, "sha256"),
    registry: beside(
      `${github("distribution/distribution", registry)}/registry_${registry}_linux_${architecture}.tar.gz`,
      "sha256",
    ),
    helm: helmRelease(platform, helm),
  };
}

/** HAProxy's upstream publishes only source code, so the program comes from Docker's official image. */
export const proxyImage = ({ haproxy }: Versions): string => `docker.io/library/haproxy:${haproxy}`;

export const kubeProxyImage = ({ kubernetes }: Versions): string => `registry.k8s.io/kube-proxy:v${kubernetes}`;

export function controlPlaneImages(versions: Versions): string[] {
  const { kubernetes, pause, coredns, etcd } = versions;
  const components = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(
    (name) => `${name}:v${kubernetes}`,
  );
  const names = [`pause:${pause}`, `coredns/coredns:${coredns}`, `etcd:${etcd}`, ...components];
  return [...names.map((name) => `registry.k8s.io/${name}`), kubeProxyImage(versions)];
}
