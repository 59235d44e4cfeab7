import type { Hook, Host, Recipe } from "../contracts/types.js";
import { parseSelector } from "./label-selector.js";
import { isMaster, labelsOf } from "./node-settings.js";

export type HookTarget = Pick<Host, "address" | "roles" | "labels">;

/** A selector sees the labels that the Clusterfile gives, so that a plan can tell where a hook will run. */
export function isInScope(
  { roles, addresses, selector }: Pick<Hook, "roles" | "addresses" | "selector">,
  host: HookTarget,
): boolean {
  if (roles.some((role) => host.roles.includes(role)) || addresses.includes(host.address)) return true;
  if (!selector) return false;
  const labels = labelsOf({ ...host, roles: isMaster(host) ? [...host.roles, "control-plane"] : host.roles });
  return parseSelector(selector)?.(labels) ?? false;
}

/** The hooks of a phase that run on this host, in order. A cluster hook runs where it is sent. */
export function hooksFor(recipe: Recipe, phase: string, host: HookTarget): Hook[] {
  return recipe.hooks.filter((hook) => hook.phase === phase && (!phase.endsWith("-host") || isInScope(hook, host)));
}
