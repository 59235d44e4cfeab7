import type { Problem } from "../../../lib/contracts/types.js";
import { Findings } from "../../../lib/rootfs/findings.js";
import { HostFiles } from "../../../lib/rootfs/host-files.js";
import type { Intent } from "../intent/intent.js";
import type { Observed } from "./observed.js";

/** Renders the files of every listed host. Gives the members that have others, and the faults in templates. */
export function outdatedFiles(
  { recipe, listed, workflow }: Intent,
  { hosts }: Observed,
): { addresses: Set<string>; problems: Problem[] } {
  const result = { addresses: new Set<string>(), problems: [] as Problem[] };
  if (!recipe) return result;
  const files = new HostFiles(recipe);
  for (const host of listed) {
    const findings = new Findings();
    const digest = files.digestOf(host, findings);
    const record = hosts.get(host.address)?.node?.record;
    if (workflow === "apply" && record && record.files !== digest) result.addresses.add(host.address);
    result.problems.push(
      ...findings.problems.map((each) => ({ ...each, message: `for ${host.address}, ${each.message}` })),
    );
  }
  return result;
}
