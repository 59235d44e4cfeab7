import type { Document } from "../../../lib/cluster/kubeadm-settings.js";

/** Removed flags, by the first minor version whose kubelet refuses to start with them. */
const REMOVED_FLAGS: Record<number, string[]> = {
  24: [
    "network-plugin",
    "cni-bin-dir",
    "cni-cache-dir",
    "cni-conf-dir",
    "docker-endpoint",
    "image-pull-progress-deadline",
  ],
  26: ["log-dir", "log-file", "log-file-max-size", "logtostderr", "alsologtostderr", "stderrthreshold"],
  27: ["container-runtime"],
  35: ["pod-infra-container-image"],
  // These are cAdvisor's flags, of which only housekeeping-interval stays.
  37: [
    ...["application-metrics-count-limit", "boot-id-file", "container-hints", "containerd", "containerd-namespace"],
    ...["enable-load-reader", "event-storage-age-limit", "event-storage-event-limit", "global-housekeeping-interval"],
    ...["log-cadvisor-usage", "machine-id-file"],
    ...["buffer-duration", "db", "host", "password", "secure", "table", "user"].map((name) => `storage-driver-${name}`),
  ],
};

export const removedKubeletFlags = (minor: number): string[] =>
  Object.entries(REMOVED_FLAGS).flatMap(([since, names]) => (minor >= Number(since) ? names : []));

/** The kubelet reads an underscore in a flag's name as a hyphen. */
const isRemoved = (name: string, minor: number): boolean =>
  removedKubeletFlags(minor).includes(name.replaceAll("_", "-"));

/** Filters the flags of a joining host, since the Clusterfile may date from a version that still had them. */
export const withoutRemovedFlags = (flags: Document, minor: number): Document =>
  Object.fromEntries(Object.entries(flags).filter(([name]) => !isRemoved(name, minor)));

const LINE: RegExp = /^KUBELET_KUBEADM_ARGS="(.*)"$/m;

/** Returns kubeadm-flags.env with the Clusterfile's changes, and without the flags that this version would refuse. */
export function updateKubeletFlags(file: string, minor: number, earlier: Document, wanted: Document): string {
  // Slipway sets node-ip itself, whatever the Clusterfile says.
  const changed = Object.keys({ ...earlier, ...wanted }).filter(
    (name) => name !== "node-ip" && earlier[name] !== wanted[name],
  );
  const flags = LINE.exec(file)?.[1]?.split(/ +(?=--)/) ?? [];
  const nameIn = (flag: string): string => /^--([^= ]*)/.exec(flag)?.[1] ?? "";
  const updated = [
    ...flags.filter((flag) => flag && !changed.includes(nameIn(flag))),
    ...changed.filter((name) => wanted[name] !== undefined).map((name) => `--${name}=${wanted[name]}`),
  ];
  const line = `KUBELET_KUBEADM_ARGS="${updated.filter((flag) => !isRemoved(nameIn(flag), minor)).join(" ")}"`;
  return LINE.test(file) ? file.replace(LINE, () => line) : `${file}${line}\n`;
}
