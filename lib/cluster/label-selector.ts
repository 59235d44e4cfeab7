import { isLabelKey, isLabelValue } from "../clusterfile/names.js";

export type Selector = (labels: Record<string, string>) => boolean;

function parseTerm(term: string): Selector | undefined {
  const [, not, key = "", operator, value = ""] = /^(!)?\s*([^\s!=]+)\s*(?:(!=|==?)\s*(\S*))?$/.exec(term.trim()) ?? [];
  if (!isLabelKey(key) || !isLabelValue(value) || (not && operator)) return undefined;
  if (!operator) return (labels) => Object.hasOwn(labels, key) !== Boolean(not);
  return (labels) => (labels[key] === value) !== (operator === "!=");
}

/** Kubernetes' selectors, but for those with `in` and `notin`. */
export function parseSelector(text: string): Selector | undefined {
  const terms = text.split(",").map(parseTerm);
  return terms.every((term) => term !== undefined) ? (labels) => terms.every((term) => term(labels)) : undefined;
}
