import { minorOf } from "../../lib/cluster/kubernetes-version.js";
import { show } from "../../lib/clusterfile/report.js";
import { badInput } from "../../lib/errors/slipway-error.js";

/** The first three are image tags. The rest have no leading v. */
export type Versions = Record<
  | "pause"
  | "coredns"
  | "etcd"
  | "kubernetes"
  | "containerd"
  | "runc"
  | "cni"
  | "crictl"
  | "registry"
  | "haproxy"
  | "helm"
  | "flannel",
  string
>;

const OLDEST_MINOR = 22;
// Its kubelet needs what containerd 1.7 does not offer.
const FIRST_MINOR_ON_CONTAINERD_2 = 36;

/** pause, CoreDNS and etcd, by minor version. kubeadm can be told the last two, but insists on its own pause. */
const IMAGE_TAGS: Record<number, [string, string, string]> = {
  22: ["3.5", "v1.8.4", "3.5.6-0"],
  23: ["3.6", "v1.8.6", "3.5.6-0"],
  24: ["3.7", "v1.8.6", "3.5.6-0"],
  25: ["3.8", "v1.9.3", "3.5.9-0"],
  26: ["3.9", "v1.9.3", "3.5.10-0"],
  27: ["3.9", "v1.10.1", "3.5.12-0"],
  28: ["3.9", "v1.10.1", "3.5.15-0"],
  29: ["3.9", "v1.11.1", "3.5.15-0"],
  30: ["3.9", "v1.11.3", "3.5.15-0"],
  31: ["3.10", "v1.11.3", "3.5.24-0"],
  32: ["3.10", "v1.11.3", "3.5.24-0"],
  33: ["3.10", "v1.12.0", "3.5.24-0"],
  34: ["3.10.1", "v1.12.1", "3.6.5-0"],
  35: ["3.10.1", "v1.13.1", "3.6.6-0"],
};

export const HELM_VERSION = "3.19.2";

function parseKubernetesVersion(text: string): string {
  const [, version] = /^v?(1\.\d+\.\d+)$/.exec(text) ?? [];
  if (version && minorOf(version) >= OLDEST_MINOR) return version;
  const message = version
    ? `Kubernetes ${version} is older than 1.${OLDEST_MINOR}`
    : `${show(text)} is not a Kubernetes version`;
  throw badInput({ code: "BAD_KUBERNETES_VERSION", message, next: "give all three numbers, as in 1.34.3" });
}

/** Each override is PART=VERSION. */
export function chooseVersions(kubernetesVersion: string, overrides: string[] = []): Versions {
  const kubernetes = parseKubernetesVersion(kubernetesVersion);
  const minor = minorOf(kubernetes);
  const [pause = "", coredns = "", etcd = ""] = IMAGE_TAGS[minor] ?? [];
  const parts = {
    ...{ pause, coredns, etcd, containerd: minor < FIRST_MINOR_ON_CONTAINERD_2 ? "1.7.29" : "2.1.5", runc: "1.3.3" },
    ...{
      cni: "1.8.0",
      crictl: `1.${minor}.0`,
      registry: "2.8.3",
      haproxy: "3.0",
      helm: HELM_VERSION,
      flannel: "0.27.4",
    },
  };
  for (const override of overrides) {
    const [, part = "", version = ""] = /^(\w+)=v?(\d[\w.-]*)$/.exec(override) ?? [];
    if (!Object.hasOwn(parts, part)) {
      const next = `write PART=VERSION, with one of ${Object.keys(parts).join(", ")}`;
      throw badInput({ code: "BAD_PART", message: `${show(override)} names no part and version`, next });
    }
    Object.assign(parts, { [part]: part === "coredns" ? `v${version}` : version });
  }
  if (parts.pause && parts.coredns && parts.etcd) return { ...parts, kubernetes };
  throw badInput({
    code: "BAD_KUBERNETES_VERSION",
    message: `this Slipway does not know which images Kubernetes 1.${minor} needs`,
    next: "give the tags that its `kubeadm config images list` prints: --with pause=TAG,coredns=TAG,etcd=TAG",
  });
}
