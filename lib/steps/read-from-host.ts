import type { Host } from "../contracts/types.js";
import type { ServiceContext } from "../service/service-context.js";
import { checkExit, type Script } from "./script-outcome.js";
import { throughHostAgent } from "./through-host-agent.js";

/** What a script prints, for a service that looks at a host outside any step. */
export async function readFromHost(
  { context, pool, host }: { context: ServiceContext; pool: string; host: Host },
  script: Script,
  deadlineSeconds = 30,
): Promise<string> {
  const request = { host, script: script.text, deadlineSeconds, marker: undefined, secrets: [] };
  const response = await throughHostAgent(context)(pool, request);
  checkExit(host, script, response);
  return response.stdout;
}
