import { POD_VOLUMES_SCRIPT, SHARED_FILES_SCRIPT } from "../../../lib/backup/master-files.js";
import type { Host } from "../../../lib/contracts/types.js";
import { toFailure, transient } from "../../../lib/errors.js";
import { renderCode, renderScript } from "../../../lib/hosts/render-script.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { readFromHost, type Script, type Step } from "../../../lib/steps/step.js";

/** A master through which the cluster is reached. */
export interface Gateway {
  context: ServiceContext;
  pool: string;
  host: Host;
}

export const gatewayOf = ({ context, command }: Step, host: Host): Gateway => ({ context, pool: command.pool, host });

const PRINT_FILES = `for path in "\${paths[@]}"; do
  if $are_required || [ -e "$path" ]; then cat -- "$path"; fi
  printf '\\0'
done`;

/** Returns each file's text, in the order of `paths`. A file that is absent and not required has the empty text. */
export async function readTexts(
  read: (script: Script) => Promise<string>,
  paths: readonly string[],
  { areRequired }: { areRequired: boolean } = { areRequired: true },
): Promise<string[]> {
  const text = renderCode(PRINT_FILES, { paths, are_required: areRequired });
  return (await read({ title: "reading the cluster's credentials", text })).split("\0");
}

/** Returns the text of each file, by its path. */
export async function readFiles<Path extends string>(
  gateway: Gateway,
  paths: readonly Path[],
): Promise<Record<Path, string>> {
  const contents = await readTexts((script) => readFromHost(gateway, script), paths);
  return Object.fromEntries(paths.map((path, index) => [path, contents[index] ?? ""])) as Record<Path, string>;
}

/** Reads the keys and other files that every master must have a copy of, by path. */
export async function readSharedFiles(gateway: Gateway): Promise<Record<string, string>> {
  const text = renderScript([POD_VOLUMES_SCRIPT, SHARED_FILES_SCRIPT, "services/kube/scripts/read-shared-files.sh"]);
  const output = await readFromHost(gateway, { title: "reading the cluster's keys", text });
  return Object.fromEntries([...output.matchAll(/([^\0]+)\0([^\0]*)\0/g)].map(([, path, content]) => [path, content]));
}

/** No master is special, so this returns the result from the first one on which `attempt` succeeds. */
export async function firstWorking<T>(hosts: Host[], attempt: (host: Host) => Promise<T>): Promise<T> {
  const causes: string[] = [];
  for (const host of hosts) {
    try {
      return await attempt(host);
    } catch (error) {
      causes.push(`${host.address}: ${toFailure(error).problems[0]?.message}`);
    }
  }
  throw transient({
    code: "API_UNREACHABLE",
    message: "the Kubernetes API answers on none of the masters",
    output: causes.join("\n"),
    next: "bring a majority of the masters back (see `journalctl -u kubelet` on them); if they are lost, run `slipway restore`",
  });
}
