import { parsePlugins } from "../../../lib/clusterfile/index.js";
import type { Hook } from "../../../lib/contracts/types.js";
import { type Findings, inImage } from "./findings.js";
import type { RootfsDraft } from "./rootfs-draft.js";
import { compareText } from "./sorted.js";

/** By name. Of hooks with one name all run, the image's first. */
export async function resolveHooks(own: Hook[], rootfs: RootfsDraft, findings: Findings): Promise<Hook[]> {
  const hooks: Hook[] = [];
  for (const path of rootfs.pathsUnder("plugins")) {
    if (!/^plugins\/[^/]+\.ya?ml$/.test(path)) continue;
    const parsed = parsePlugins(inImage(path), (await rootfs.readText(path)) ?? "");
    findings.include(parsed);
    hooks.push(...parsed.hooks);
  }
  return [...hooks, ...own].sort((a, b) => compareText(a.name, b.name));
}
