import type { Host } from "../../../lib/contracts/types.js";
import { toFailure, transient } from "../../../lib/errors/slipway-error.js";
import { renderCode } from "../../../lib/host-script/render-script.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { checkExit } from "../../../lib/steps/script-outcome.js";
import { throughHostAgent } from "../../../lib/steps/through-host-agent.js";

/** A master through which the cluster is reached. */
export interface Gateway {
  context: ServiceContext;
  pool: string;
  host: Host;
}

/** The text of each file, by its path. */
export async function readFiles<Path extends string>(
  { context, pool, host }: Gateway,
  paths: readonly Path[],
): Promise<Record<Path, string>> {
  const text = renderCode('for path in "${paths[@]}"; do cat -- "$path"; printf "\\0"; done', { paths });
  const request = { host, script: text, deadlineSeconds: 30, marker: undefined, secrets: [] };
  const response = await throughHostAgent(context)(pool, request);
  checkExit(host, { title: "reading the cluster's credentials", text }, response);
  const contents = response.stdout.split("\0");
  return Object.fromEntries(paths.map((path, index) => [path, contents[index] ?? ""])) as Record<Path, string>;
}

/** No master is special: whichever works first serves. */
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
    next: "bring a majority of the masters back (see `journalctl -u kubelet` on them), then run the command again",
  });
}
