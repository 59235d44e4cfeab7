import { existsSync, readFileSync } from "node:fs";
import { failed } from "../../lib/errors.js";
import { findTool } from "../../lib/programs.js";

/** The lab's own tools are the system's, whatever the caller's PATH. */
export const SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin";

const TOOLS_BY_PACKAGE: Record<string, string[]> = {
  "util-linux": ["unshare", "nsenter", "setpriv", "flock", "pivot_root"],
  mount: ["mount", "umount"],
  iproute2: ["ip"],
  "openssh-client": ["ssh-keygen"],
  apt: ["apt-get"],
  // The `perl` program alone comes from perl-base, which lacks modules that mmdebstrap needs.
  perl: ["prove"],
};
const CAP_NET_ADMIN = 12n;
const CAP_SYS_ADMIN = 21n;

function mayMakeNamespaces(): boolean {
  const effective = BigInt(`0x${/^CapEff:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1] ?? 0}`);
  return [CAP_NET_ADMIN, CAP_SYS_ADMIN].every((bit) => (effective >> bit) & 1n);
}

function whyNoNamespaces(): string | undefined {
  if (process.platform !== "linux" || process.arch !== "x64") return "the lab needs Linux on x86-64";
  if (process.getuid?.() !== 0) return "the lab needs root";
  if (!mayMakeNamespaces()) return "the lab needs CAP_SYS_ADMIN and CAP_NET_ADMIN, which a plain container lacks";
  return existsSync("/proc/self/ns/cgroup") ? undefined : "the lab needs a kernel with cgroup namespaces";
}

function whyNoHosts(): string | undefined {
  const missing = Object.entries(TOOLS_BY_PACKAGE)
    .filter(([, tools]) => tools.some((tool) => !findTool(tool, SYSTEM_PATH)))
    .map(([name]) => name);
  return whyNoNamespaces() ?? (missing.length > 0 ? `the lab needs Debian's ${missing.join(", ")}` : undefined);
}

/** Says what this machine lacks to run hosts and build the lab's image. Returns undefined if it lacks nothing. */
export function whyLabCannotRun(): string | undefined {
  return whyNoHosts() ?? (findTool("micromamba") ? undefined : "the lab needs micromamba on PATH, to fetch Kubernetes");
}

export function requireHostSupport(): void {
  const message = whyNoHosts();
  if (message) throw failed({ code: "LAB_CANNOT_RUN", message });
}
