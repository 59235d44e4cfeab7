import { addonModules } from "../../../../lib/cluster/addons.js";
import { documentOf, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import type { Kernel, Recipe } from "../../../../lib/contracts/types.js";
import type { Findings } from "../findings.js";

// Names that are joined by | are alternatives, of which one is enough.
const POD_SANDBOXES = ["overlay", "br_netfilter", "veth"];
const IPTABLES_RULES = [
  ...["nft_compat|ip_tables", "nf_conntrack", "xt_addrtype", "xt_comment", "xt_conntrack", "xt_mark"],
  ...["xt_MASQUERADE|ipt_MASQUERADE", "xt_nat"],
];
const KUBE_PROXY_MODES: Record<string, string[]> = {
  iptables: [...IPTABLES_RULES, "xt_statistic", "ipt_REJECT"],
  ipvs: [...IPTABLES_RULES, "ip_vs", "ip_set", "xt_set", "dummy"],
  nftables: ["nf_tables", "nf_conntrack"],
};

function kubeProxyMode(recipe: Recipe): string | undefined {
  const { skipPhases } = documentOf(recipe, "InitConfiguration");
  const isSkipped = Array.isArray(skipPhases) && skipPhases.some((name) => /^addon(\/kube-proxy)?$/.test(String(name)));
  if (isSkipped || mapAt(documentOf(recipe, "ClusterConfiguration"), "proxy").disabled === true) return undefined;
  return String(documentOf(recipe, "KubeProxyConfiguration").mode || "iptables");
}

/** The kernel modules that this cluster's runtime, kube-proxy and pod network load on every node. */
export function modulesNeeded(recipe: Recipe): string[] {
  const kubeProxy = Object.entries(KUBE_PROXY_MODES).find(([mode]) => mode === kubeProxyMode(recipe))?.[1] ?? [];
  const flannel = recipe.apps.some(({ name }) => name === "flannel") ? ["vxlan", ...IPTABLES_RULES] : [];
  const addons = addonModules(recipe).flatMap((name) => [name, ...IPTABLES_RULES]);
  return [...new Set([...POD_SANDBOXES, ...kubeProxy, ...flannel, ...addons])];
}

function whereToGet({ release, hasModules }: Kernel): string {
  if (!hasModules)
    return `/lib/modules has nothing for the running kernel ${release}: reboot into an installed kernel, or in a container load the modules on its machine`;
  if (/\.(el|fc)\d/.test(release)) return `run \`dnf install kernel-modules-extra-${release}\``;
  return `install the kernel's other modules: linux-modules-extra-${release} on Ubuntu, kernel-modules-extra on Red Hat's family`;
}

export function checkModules(host: string, kernel: Kernel, findings: Findings): void {
  const listed = (modules: string[]): string => modules.map((names) => names.split("|")[0]).join(", ");
  const report = (code: string, message: string, next: string): void =>
    findings.unfit({ check: "modules", code, host, message, next });
  const { missingModules, disabledModules } = kernel;
  if (missingModules.length > 0)
    report("MODULES_MISSING", `the host's kernel lacks the modules ${listed(missingModules)}`, whereToGet(kernel));
  if (disabledModules.length > 0) {
    const next = "remove their `install` lines from /etc/modprobe.d";
    report("MODULES_DISABLED", `modprobe is set not to load the modules ${listed(disabledModules)}`, next);
  }
}
