import { badInput } from "../../../lib/errors.js";
import type { BaseSystem } from "./base-system.js";

/** A sort of machine that the lab can make. One lab may hold several. */
export interface HostKind {
  /** Kinds with the same base system share one root file system. */
  base: BaseSystem;
  /** Functions of set-up-host.sh, which a new host runs in this order before its first boot. */
  setUp: readonly string[];
  /** Folders that are mounts of their own, with their options. A parent comes before what is mounted below it. */
  mounts?: Readonly<Record<string, string>>;
}

const COMMON_PACKAGES: string[] = [
  ...["systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "procps", "kmod", "util-linux", "mount"],
  ...["iproute2", "iptables", "conntrack", "ca-certificates", "curl", "libseccomp2"],
];

const DEBIAN_12: BaseSystem = {
  suite: "bookworm",
  packages: [...COMMON_PACKAGES, "ufw"],
  iptables: "legacy",
  kernel: "shared",
};
const DEBIAN_13: BaseSystem = {
  suite: "trixie",
  packages: [...COMMON_PACKAGES, "nftables", "firewalld", "ufw", "systemd-resolved"],
  iptables: "nft",
  kernel: "shared",
};
const DEBIAN_13_VM: BaseSystem = {
  suite: "trixie",
  packages: [
    ...COMMON_PACKAGES,
    "nftables",
    "linux-image-amd64",
    "udev",
    "apparmor",
    "e2fsprogs",
    "fdisk",
    "busybox-static",
  ],
  iptables: "nft",
  kernel: "own",
};
// Debian 14 itself cannot be the base, since its systemd refuses a machine with cgroup v1.
const WITH_RUST_TOOLS: BaseSystem = {
  ...DEBIAN_13,
  newer: { suite: "forky", packages: ["sudo-rs", "rust-coreutils", "libc6", "libssl3t64", "libsystemd0", "libzstd1"] },
};

const NO_PROGRAMS = "nosuid,nodev,noexec";
/** The partitions of the CIS benchmark, and a disk for each of the data folders of Kubernetes. */
const HARDENED_MOUNTS: Record<string, string> = {
  "/home": "nosuid,nodev",
  "/tmp": NO_PROGRAMS,
  "/dev/shm": NO_PROGRAMS,
  "/var": "nosuid,nodev",
  "/var/tmp": NO_PROGRAMS,
  "/var/log": NO_PROGRAMS,
  "/var/log/audit": NO_PROGRAMS,
  "/var/lib/etcd": NO_PROGRAMS,
  "/var/lib/containerd": "defaults",
  "/var/lib/kubelet": "defaults",
};

const HOST_KINDS: Readonly<Record<string, HostKind>> = {
  debian12: { base: DEBIAN_12, setUp: [] },
  debian13: { base: DEBIAN_13, setUp: [] },
  "debian13-firewalld": { base: DEBIAN_13, setUp: ["enable_firewalld"] },
  "debian13-ufw": { base: DEBIAN_13, setUp: ["enable_ufw"] },
  "ubuntu-like": {
    base: WITH_RUST_TOOLS,
    setUp: ["enable_ufw", "enable_resolved", "manage_etc_hosts", "add_sudo_user", "use_rust_tools"],
  },
  hardened: {
    base: DEBIAN_13,
    setUp: ["enable_firewalld", "set_proxy", "remove_name_server", "harden_settings"],
    mounts: HARDENED_MOUNTS,
  },
  vm: { base: DEBIAN_13_VM, setUp: ["configure_network"] },
};

export const isVm = (kind: HostKind): boolean => kind.base.kernel === "own";

export const DEFAULT_KIND = "debian13";

export function kindNamed(name: string): HostKind {
  const kind = Object.hasOwn(HOST_KINDS, name) ? HOST_KINDS[name] : undefined;
  if (kind) return kind;
  throw badInput({
    code: "NO_SUCH_HOST_KIND",
    message: `the lab has no kind of host called ${JSON.stringify(name)}`,
    next: `name one of ${Object.keys(HOST_KINDS).join(", ")}`,
  });
}
