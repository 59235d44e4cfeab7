import { minorOf, OLDEST_MINOR } from "../../lib/cluster/kubernetes-version.js";
import { badInput } from "../../lib/errors.js";
import { show } from "../../lib/messages.js";

/** The parts whose versions are image tags, as kubeadm spells them. The other versions have no leading v. */
const KUBEADM_PARTS = ["pause", "coredns", "etcd"] as const;

export type KubeadmTags = Record<(typeof KUBEADM_PARTS)[number], string>;

type Part = keyof KubeadmTags | "containerd" | "runc" | "cni" | "crictl" | "registry" | "haproxy" | "helm" | "flannel";

export type Versions = Record<Part | "kubernetes", string>;

export const HELM_VERSION = "3.22.1";

/**
 * The versions for each Kubernetes minor. A row holds what changes with that minor, and inherits the rest from the rows
 * above. kubeadm requires its own pause version. etcd is a late patch of the minor that kubeadm names, because etcd can
 * be upgraded only from those.
 */
const TABLE: { [OLDEST_MINOR]: Omit<Versions, "kubernetes"> } & Record<number, Partial<Versions>> = {
  22: {
    ...{ pause: "3.5", coredns: "v1.8.4", etcd: "3.5.33-0", crictl: "1.22.0" },
    ...{ containerd: "1.7.36", runc: "1.4.3", cni: "1.9.1", flannel: "0.28.9" },
    ...{ registry: "3.1.1", haproxy: "3.0", helm: HELM_VERSION },
  },
  23: { crictl: "1.23.0", pause: "3.6", coredns: "v1.8.6" },
  24: { crictl: "1.24.0", pause: "3.7" },
  25: { crictl: "1.25.0", pause: "3.8", coredns: "v1.9.3" },
  // Kubernetes 1.26 dropped CRI v1alpha2, which containerd 2 does not serve. 2.3 is the next LTS release after 1.7.
  26: { crictl: "1.26.0", pause: "3.9", containerd: "2.3.6" },
  27: { crictl: "1.27.0", coredns: "v1.10.1" },
  28: { crictl: "1.28.0" },
  29: { crictl: "1.29.0", coredns: "v1.11.1" },
  30: { crictl: "1.30.0", coredns: "v1.11.3" },
  31: { crictl: "1.31.0", pause: "3.10" },
  32: { crictl: "1.32.0" },
  33: { crictl: "1.33.0", coredns: "v1.12.0" },
  34: { crictl: "1.34.0", pause: "3.10.1", coredns: "v1.12.1", etcd: "3.6.14-0" },
  35: { crictl: "1.35.0", coredns: "v1.13.1" },
  36: { crictl: "1.36.0", pause: "3.10.2", coredns: "v1.14.2" },
  37: { crictl: "1.37.0", coredns: "v1.14.6", etcd: "3.7.1-0" },
};

export const NEWEST_KNOWN_MINOR: number = Math.max(...Object.keys(TABLE).map(Number));

/** Returns the version without its leading v. The patch number may be missing, as in 1.37. */
export function parseKubernetesVersion(text: string): string {
  const [, version] = /^v?(1\.[1-9]\d*(?:\.(?:0|[1-9]\d*))?)$/.exec(text) ?? [];
  if (version && minorOf(version) >= OLDEST_MINOR) return version;
  const message = version
    ? `Kubernetes ${version} is older than 1.${OLDEST_MINOR}`
    : `${show(text)} is not a Kubernetes version`;
  const next = `give one like 1.34.3, or like 1.${NEWEST_KNOWN_MINOR} for its newest patch`;
  throw badInput({ code: "BAD_KUBERNETES_VERSION", message, next });
}

export const hasPatch = (version: string): boolean => version.split(".").length === 3;

/** Each override is PART=VERSION. */
export function parseOverrides(overrides: string[]): Partial<Versions> {
  const parts = Object.keys(TABLE[OLDEST_MINOR]);
  return Object.fromEntries(
    overrides.map((override) => {
      const [, part = "", version = ""] = /^(\w+)=v?(\d[\w.-]*)$/.exec(override) ?? [];
      if (parts.includes(part)) return [part, part === "coredns" ? `v${version}` : version];
      const next = `write PART=VERSION, with one of ${parts.join(", ")}`;
      throw badInput({ code: "BAD_PART", message: `${show(override)} names no part and version`, next });
    }),
  );
}

/**
 * Chooses versions from the table alone. A minor beyond the table gets the last row's, but its image tags must be
 * given.
 */
export function chooseVersions(kubernetesVersion: string, overrides: string[] = []): Versions {
  const kubernetes = parseKubernetesVersion(kubernetesVersion);
  if (!hasPatch(kubernetes)) {
    const message = `${show(kubernetesVersion)} names no patch release`;
    throw badInput({ code: "BAD_KUBERNETES_VERSION", message, next: "give all three numbers, as in 1.34.3" });
  }
  const [minor, given] = [minorOf(kubernetes), parseOverrides(overrides)];
  if (unknownTags(kubernetes, given).length > 0) throw unknownMinor(kubernetes, given);
  const rows = Object.entries(TABLE).flatMap(([since, row]) => (Number(since) <= minor ? [row] : []));
  return Object.assign({ kubernetes }, ...rows, given);
}

/** The parts that neither the table nor the user gives a tag for. */
export const unknownTags = (kubernetes: string, given: Partial<Versions>): (keyof KubeadmTags)[] =>
  minorOf(kubernetes) > NEWEST_KNOWN_MINOR ? KUBEADM_PARTS.filter((part) => !given[part]) : [];

/** `cause` says why the tags could not be looked up. */
export function unknownMinor(kubernetes: string, given: Partial<Versions>, cause = ""): Error {
  const flags = unknownTags(kubernetes, given).map((part) => `${part}=TAG`);
  const command = `kubeadm config images list --kubernetes-version v${kubernetes}`;
  return badInput({
    code: "BAD_KUBERNETES_VERSION",
    message: `this Slipway does not know which images Kubernetes ${kubernetes} needs${cause && `, and ${cause}`}`,
    next: `run \`${command}\` with that release's kubeadm, and add the tags that it prints: --with ${flags.join()}`,
  });
}
