import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Lab } from "../../deploy/lab/index.js";
import { sha256 } from "../../lib/digest.js";
import { readIfPresent } from "../../lib/files.js";
import type { Api } from "../../lib/grpc/connect-api.js";

/**
 * Forgets the stored keys of a new lab's hosts, which reuse the previous lab's addresses. A host that was seen before
 * keeps its stored key, so a change is still noticed. Each lab's own login key tells one lab from the next.
 */
export async function forgetKeysOfNewHosts(api: Api, home: string, lab: Lab): Promise<void> {
  const file = join(home, "lab-hosts-seen");
  const labId = sha256(await readFile(lab.ssh.pk));
  const entryOf = (address: string): string => `${labId} ${address}`;
  const seen = new Set(readIfPresent(file)?.split("\n"));
  const all = lab.hosts.map(({ address }) => address);
  const addresses = all.filter((address) => !seen.has(entryOf(address)));
  if (addresses.length === 0) return;
  await api.clusters.forgetHostKeys({ pool: "", addresses });
  await writeFile(file, all.map(entryOf).join("\n"), { mode: 0o600 });
}
