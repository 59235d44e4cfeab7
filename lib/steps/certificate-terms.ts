import { apiServerNames, distinctNames } from "../certificates/names.js";
import { INPUT } from "./inputs.js";
import type { Step } from "./step.js";

/** In seconds: the request's, or else the Clusterfile's. */
export function lifetimeOf(step: Step): number {
  return INPUT.certificateLifetimeSeconds.read(step) || step.recipe.certificateLifetimeSeconds;
}

/** The Clusterfile's and the request's. */
export function apiServerNamesOf(step: Step): string[] {
  return distinctNames([...apiServerNames(step.recipe), ...INPUT.certificateNames.read(step)]);
}
