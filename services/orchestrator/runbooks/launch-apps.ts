import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

export interface Launch {
  lead: Host;
  /** Those that get the app image's container images. */
  replicas: Host[];
  /** They go to an external registry instead. */
  pushes: boolean;
}

/** An app image, on a running cluster. */
export function launchApps(recipe: Recipe, topology: Topology, { lead, replicas, pushes }: Launch): Stage[] {
  const { each } = stagesFor(recipe, topology);
  const launcher = recipe.apps.length > 0 ? [lead] : [];
  return [
    each("registry-files", replicas, { vital: true }),
    each("registry-sync", replicas, { vital: true }),
    each("registry-push", pushes ? [lead] : [], { vital: true }),
    each("app-files", launcher, { vital: true }),
    each("apps", launcher, { barrier: true, vital: true }),
  ].flat();
}
