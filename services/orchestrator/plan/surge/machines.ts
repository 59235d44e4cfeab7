import type { MachineSurvey, Recipe } from "../../../../lib/contracts/types.js";
import type { Intent } from "../../intent/intent.js";
import { policyFor } from "../../intent/intent.js";
import { releaseMachines, reserveMachines } from "../../runbooks/surge.js";
import type { Work } from "../work.js";
import { change, inTurn } from "../work.js";
import type { SurgeProvider } from "./provider.js";
import { releaseOf } from "./provider.js";

/** OpenShift's or Cluster API's. The kube service knows how they differ. */
export function machineProvider(intent: Intent, recipe: Recipe, { sources, extras }: MachineSurvey): SurgeProvider {
  return {
    needsControlPlane: false,
    reserve(topology): Work {
      const changes = sources.map((name) => change("surge-up", undefined, `one more machine like those of ${name}`));
      return sources.length > 0
        ? { changes, stages: reserveMachines(recipe, topology, policyFor(intent).surge) }
        : inTurn();
    },
    release(topology, reserved): Work {
      if (extras.length === 0 && !(reserved && sources.length > 0)) return inTurn();
      const detail = reserved ? "the extra machines" : extras.map(({ name }) => name).join(", ");
      return {
        changes: [change("surge-down", undefined, detail)],
        stages: releaseMachines(recipe, topology, releaseOf(intent)),
      };
    },
  };
}
