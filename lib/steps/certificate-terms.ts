import { apiServerNames, distinctNames } from "../certificates/names.js";
import { INPUTS } from "./phases.js";
import type { Step } from "./step.js";

/** In seconds: the request's, or else the Clusterfile's. */
export function lifetimeOf({ command, recipe }: Step): number {
  return Number(command.inputs[INPUTS.certificateLifetimeSeconds]) || recipe.certificateLifetimeSeconds;
}

/** The Clusterfile's and the request's. */
export function apiServerNamesOf({ command, recipe }: Step): string[] {
  return distinctNames([...apiServerNames(recipe), ...(command.inputs[INPUTS.certificateNames] ?? "").split(",")]);
}
