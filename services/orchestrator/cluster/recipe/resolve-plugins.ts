import { parsePlugins } from "../../../../lib/clusterfile/plugins/plugin-reader.js";
import { type Findings, inImage } from "../../../../lib/clusterfile/report.js";
import type { ClusterSpec, Hook, HostSettings, Recipe } from "../../../../lib/contracts/types.js";
import type { RootfsDraft } from "./rootfs-draft.js";
import { compareText, sortedRecord } from "./sorted.js";

function mergeSettings(layers: Record<string, HostSettings>[]): Record<string, HostSettings> {
  const merged = new Map<string, HostSettings>();
  for (const [address, { hostname, labels, taints }] of layers.flatMap((layer) => Object.entries(layer))) {
    const lower = merged.get(address);
    merged.set(address, {
      hostname: hostname || (lower?.hostname ?? ""),
      labels: { ...lower?.labels, ...labels },
      taints: [...(lower?.taints ?? []), ...taints],
    });
  }
  return sortedRecord([...merged]);
}

/** Hooks run by name, the image's first among equals. sealer 0.8's follow: the Clusterfile's, then the image's. */
export async function resolvePlugins(
  spec: ClusterSpec,
  firstMaster: string,
  rootfs: RootfsDraft,
  findings: Findings,
): Promise<Pick<Recipe, "hooks" | "hostSettings" | "upgradesItself" | `turns${"Swap" | "Firewall" | "Selinux"}Off`>> {
  const shipped = [];
  for (const path of rootfs.pathsUnder("plugins")) {
    if (!/^plugins\/[^/]+\.ya?ml$/.test(path)) continue;
    const parsed = parsePlugins(inImage(path), (await rootfs.readText(path)) ?? "");
    findings.include(parsed);
    shipped.push(parsed);
  }
  const imageHooks = shipped.flatMap(({ hooks }) => hooks);
  const placed = (hook: Hook): Hook => (hook.onFirstMaster ? { ...hook, addresses: [firstMaster] } : hook);
  const hooks = [
    ...[...imageHooks, ...spec.hooks].filter((hook) => !hook.inFileOrder).sort((a, b) => compareText(a.name, b.name)),
    ...[...spec.hooks, ...imageHooks].filter((hook) => hook.inFileOrder),
  ].map(placed);
  const initKube = (await rootfs.readText("scripts/init-kube.sh")) ?? "";
  const kubeletPreStart = (await rootfs.readText("scripts/kubelet-pre-start.sh")) ?? "";
  const scripts = [initKube, ...hooks.map(({ script }) => script)];
  return {
    hooks,
    hostSettings: mergeSettings([...shipped.map(({ hostSettings }) => hostSettings), spec.hostSettings]),
    upgradesItself: imageHooks.some(({ phase }) => phase === "upgrade"),
    turnsSwapOff: scripts.some((script) => /\bswapoff\b/.test(script)),
    turnsFirewallOff: /\b(firewalld|ufw)\b/.test(initKube),
    turnsSelinuxOff: /^[^#\n]*\bsetenforce +(0|permissive)\b/im.test(`${initKube}\n${kubeletPreStart}`),
  };
}
