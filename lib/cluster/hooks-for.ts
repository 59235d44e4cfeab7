import type { Hook, Recipe } from "../contracts/types.js";

/** The hooks of a phase that run on this host, in order. A cluster hook has no roles, and runs where it is sent. */
export function hooksFor(recipe: Recipe, phase: string, host: { roles: string[] }): Hook[] {
  const inScope = ({ roles }: Hook): boolean =>
    !phase.endsWith("-host") || roles.some((role) => host.roles.includes(role));
  return recipe.hooks.filter((hook) => hook.phase === phase && inScope(hook));
}
