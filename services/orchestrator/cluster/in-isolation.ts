import { type Isolated, isolated, type Job } from "../../../lib/service/job-pool.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import * as jobs from "./costly-jobs.js";

/** A caller's small requests do not wait behind its own large ones. */
function jobTermsOf({ memoryQuota }: ServiceContext): Pick<Job, "lane" | "memoryQuota"> {
  return { lane: `caller ${memoryQuota?.caller ?? ""} ${memoryQuota?.isLarge ? "large" : "small"}`, memoryQuota };
}

/** Starting a process would add half a second to each embedded command, where no other caller needs protecting. */
const mayRunHere = ({ memoryQuota }: ServiceContext): boolean =>
  Boolean(memoryQuota?.isOnlyCaller && !memoryQuota.isLarge);

const inJobProcess = <Jobs>(context: ServiceContext, module: string): Isolated<Jobs> =>
  isolated<Jobs>(`dist/services/orchestrator/${module}`, jobTermsOf(context));

/**
 * Moves pure functions whose cost the caller decides off the event loop, unless this process serves nobody else.
 * `module` is the path of the file that exports them, from the orchestrator's folder.
 */
export function offEventLoop<Jobs>(context: ServiceContext, module: string, functions: Jobs): Jobs | Isolated<Jobs> {
  return mayRunHere(context) ? functions : inJobProcess(context, module);
}

/** The functions of costly-jobs.ts, each run in a job process, in the caller's turn and at the caller's expense. */
export function inIsolation(context: ServiceContext): Isolated<typeof jobs> {
  const elsewhere = inJobProcess<typeof jobs>(context, "cluster/costly-jobs.js");
  if (!mayRunHere(context)) return elsewhere;
  // Even a short Config or template can grow without bound, which only a job process can stop.
  return {
    parse: async (...args) => jobs.parse(...args),
    keyChanges: async (...args) => jobs.keyChanges(...args),
    addedHosts: async (...args) => jobs.addedHosts(...args),
    recipeFor: (spec, ...rest) =>
      (spec.configs.length + spec.apps.length > 0 || spec.application?.apps.length ? elsewhere : jobs).recipeFor(
        spec,
        ...rest,
      ),
    digestsOfFiles: elsewhere.digestsOfFiles,
  };
}
