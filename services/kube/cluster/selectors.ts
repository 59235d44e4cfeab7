import type {
  V1LabelSelectorRequirement,
  V1Node,
  V1NodeSelector,
  V1ObjectMeta,
  V1PodSpec,
} from "@kubernetes/client-node";

/** Evaluates one expression of a label selector or a node selector. */
export function meets(
  labels: Record<string, string>,
  { key, operator, values = [] }: V1LabelSelectorRequirement,
): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  if (operator === "Exists" || operator === "DoesNotExist") return (value !== undefined) === (operator === "Exists");
  if (operator === "Gt") return Number(value) > Number(values[0]);
  if (operator === "Lt") return Number(value) < Number(values[0]);
  return (value !== undefined && values.includes(value)) === (operator === "In");
}

/** As in Kubernetes, a term without any requirement selects no Node. */
export function selectsNode({ nodeSelectorTerms }: V1NodeSelector, { metadata }: V1Node): boolean {
  return nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchExpressions.every((each) => meets(metadata?.labels ?? {}, each)) &&
      matchFields.every((each) => meets({ "metadata.name": metadata?.name ?? "" }, each)),
  );
}

export const hasLabels = ({ metadata }: { metadata?: V1ObjectMeta }, wanted: Record<string, string> = {}): boolean =>
  Object.entries(wanted).every(([key, value]) => metadata?.labels?.[key] === value);

/** Whether the Node satisfies the pod's nodeSelector and its required node affinity. */
export function matchesNode(spec: V1PodSpec | undefined, node: V1Node): boolean {
  const affinity = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return hasLabels(node, spec?.nodeSelector) && (!affinity || selectsNode(affinity, node));
}
