import { runsEtcd } from "../cluster/external-etcd.js";
import type { HostFacts, Problem, Recipe } from "../contracts/types.js";
import type { ProblemFields } from "../errors.js";
import { findIgnoringCase, show, suggest } from "../messages.js";

/** Preflight's checks that can be waived, with the name of kubeadm's own check of the same thing. */
export const WAIVABLE_CHECKS = {
  names: [],
  clock: [],
  disk: [],
  memory: ["Mem"],
  cpus: ["NumCPU"],
  swap: ["Swap"],
  ports: [],
  firewall: [],
  cgroups: ["SystemVerification"],
  tools: [],
  systemd: [],
  address: [],
  route: [],
  mounts: [],
  modules: [],
  ranges: [],
  "virtual-ip": [],
  "pod-network": [],
  "manifest-edits": [],
  etcd: ["ExternalEtcdVersion"],
} as const;

export type WaivableCheck = keyof typeof WAIVABLE_CHECKS;

/**
 * These checks cannot be waived. Nothing can run without a login or on the wrong architecture, and installing over
 * leftovers would destroy them. SELinux has a setting of its own.
 */
const FIRM_CHECKS = ["login", "architecture", "leftovers", "selinux"] as const;

export type Check = WaivableCheck | (typeof FIRM_CHECKS)[number];

export const waivableNames = Object.keys(WAIVABLE_CHECKS) as WaivableCheck[];

/** Returns the checks whose kubeadm equivalents the kubeadm documents list in `ignorePreflightErrors`. */
export function waivedForKubeadm(documents: Record<string, string>): WaivableCheck[] {
  const ignored = Object.values(documents)
    .flatMap((json) => JSON.parse(json).nodeRegistration?.ignorePreflightErrors ?? [])
    .map((name) => String(name).toLowerCase());
  return waivableNames.filter((check) => WAIVABLE_CHECKS[check].some((name) => ignored.includes(name.toLowerCase())));
}

/** Returns the check's canonical name, or the problem with the given name. */
export function readWaiver(text: string): string | Pick<Problem, "code" | "message" | "next"> {
  const check = findIgnoringCase(text, waivableNames);
  if (check) return check;
  const code = "INVALID_WAIVER";
  return findIgnoringCase(text, FIRM_CHECKS)
    ? { code, message: `the check ${text} cannot be waived`, next: "fix what it reports, or use another host" }
    : { code, message: `${show(text)} is not a preflight check`, next: suggest(text, waivableNames) };
}

export const LOCAL_ETCD_DATA = "/var/lib/etcd/member";

/** Returns the files that show a Kubernetes node on the host. An external etcd may have its data on any host. */
export function nodeFilesOn({ kubernetesFiles }: HostFacts, recipe: Recipe | undefined): string[] {
  return kubernetesFiles.filter((path) => path !== LOCAL_ETCD_DATA || !recipe || runsEtcd(recipe));
}

/** Returns why this host cannot join the cluster. Without a recipe, the checks that need the image are left out. */
export function hostProblems(
  address: string,
  facts: HostFacts,
  recipe: Recipe | undefined,
  clusterId: string,
): ProblemFields[] {
  const problems: ProblemFields[] = [];
  const add = (check: Check, code: string, message: string, next: string): void =>
    void problems.push({ check, code, host: address, message, next });

  if (facts.owner && facts.owner.clusterId !== clusterId) {
    const message = `the host belongs to another cluster, named ${facts.owner.cluster}`;
    add(
      "leftovers",
      "HOST_TAKEN",
      message,
      "remove it from that cluster first, with `slipway scale-down` or `slipway delete`",
    );
  }
  const nodeFiles = nodeFilesOn(facts, recipe);
  if ((!facts.owner || facts.adopting) && nodeFiles.length > 0) {
    const message = `the host holds a Kubernetes node that Slipway did not install (${nodeFiles.join(", ")})`;
    add(
      "leftovers",
      "FOREIGN_CLUSTER",
      message,
      "take that cluster over with `slipway adopt`, use another host, or reset this one with the tool that installed it",
    );
  }
  if (!facts.runsSystemd) add("systemd", "NO_SYSTEMD", "the host does not run systemd", "use a host that does");
  if (facts.missingTools.length > 0) {
    add(
      "tools",
      "TOOLS_MISSING",
      `the host lacks ${facts.missingTools.join(", ")}`,
      "install them from its distribution",
    );
  }
  if (facts.addresses.length > 0 && !facts.addresses.includes(address)) {
    const message = `the address is on none of the host's interfaces, which have ${facts.addresses.join(", ")}`;
    add(
      "address",
      "ADDRESS_NOT_ON_HOST",
      message,
      "give the address that the other hosts reach it on, in ips or in privateIps",
    );
  }
  if (recipe && !Object.hasOwn(recipe.layers, facts.architecture)) {
    const message = `the host is ${facts.architecture}, and the image is for ${Object.keys(recipe.layers).join(", ")}`;
    add("architecture", "WRONG_ARCHITECTURE", message, "use an image that has the host's architecture");
  }
  return problems;
}
