import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Lab } from "../../deploy/lab/index.js";
import { sha256 } from "../../lib/digest.js";
import { readIfPresent } from "../../lib/files.js";
import type { Api } from "../../lib/grpc/connect-api.js";

/**
 * A new lab reuses the addresses of the last one, with new host keys. Hosts that were seen before keep their stored
 * key, so a change is still noticed. Each lab has a login key of its own, which tells one from the next.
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
