import { runScript } from "../link/calls.js";
import { callService } from "../link/link-call.js";
import type { ServiceContext } from "../service/service-context.js";
import type { ScriptRunner } from "./step.js";

/** For the services that do not speak SSH. */
export function throughHostAgent(context: ServiceContext): ScriptRunner {
  return (pool, request) => callService(context, pool, runScript, request);
}
