import type { Hook, Host, Recipe } from "../contracts/types.js";
import { isLabelKey, isLabelValue } from "../names.js";
import { isMaster, labelsOf } from "./node-settings.js";

export type Selector = (labels: Record<string, string>) => boolean;

function parseTerm(term: string): Selector | undefined {
  const [, not, key = "", operator, value = ""] = /^(!)?\s*([^\s!=]+)\s*(?:(!=|==?)\s*(\S*))?$/.exec(term.trim()) ?? [];
  if (!isLabelKey(key) || !isLabelValue(value) || (not && operator)) return undefined;
  if (!operator) return (labels) => Object.hasOwn(labels, key) !== Boolean(not);
  return (labels) => (labels[key] === value) !== (operator === "!=");
}

/** Parses a Kubernetes label selector. The operators `in` and `notin` are not supported. */
export function parseSelector(text: string): Selector | undefined {
  const terms = text.split(",").map(parseTerm);
  return terms.every((term) => term !== undefined) ? (labels) => terms.every((term) => term(labels)) : undefined;
}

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

/**
 * Returns the hooks of a phase that run on this host, in order. A cluster hook runs on whichever host gets its step.
 */
export function hooksFor(recipe: Recipe, phase: string, host: HookTarget): Hook[] {
  return recipe.hooks.filter((hook) => hook.phase === phase && (!phase.endsWith("-host") || isInScope(hook, host)));
}
