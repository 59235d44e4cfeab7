import type { V1Node, V1NodeSelector } from "@kubernetes/client-node";
import { meets } from "../drain/budgets.js";

export function selectsNode({ nodeSelectorTerms }: V1NodeSelector, { metadata }: V1Node): boolean {
  return nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.every((each) => meets(metadata?.labels ?? {}, each)) &&
      matchFields.every((each) => meets({ "metadata.name": metadata?.name ?? "" }, each)),
  );
}
