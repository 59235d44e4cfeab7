import type { Operation, Problem } from "../../lib/contracts/types.js";
import { summarise } from "../../lib/errors/slipway-error.js";
import { planJson } from "./plan.js";
import { problemJson } from "./problems.js";
import { enumWord, formatDuration, indented, table } from "./text.js";

export const isRunning = ({ state }: Operation): boolean => state === "OPERATION_STATE_RUNNING";

export function stateOf(operation: Operation): string {
  return isRunning(operation) && operation.interrupted ? "interrupted" : enumWord(operation.state);
}

export function operationJson(operation: Operation): object {
  return {
    ...operation,
    state: enumWord(operation.state),
    endedAt: operation.endedAt || undefined,
    hosts: operation.hosts.map(({ address, state, error, rolledBack }) => ({
      address,
      state: enumWord(state),
      error: error && summarise({ ...error, host: "" }),
      problem: error && problemJson(error),
      rolledBack,
    })),
    problems: operation.problems.map(problemJson),
    plan: operation.plan && planJson(operation.plan),
  };
}

export function renderHeadline(operation: Operation): string {
  const { id, workflow, cluster, startedAt, endedAt } = operation;
  const took = endedAt && ` after ${formatDuration(Date.parse(endedAt) - Date.parse(startedAt))}`;
  return `Operation ${id} (${workflow}, cluster ${cluster}): ${stateOf(operation)}${took}`;
}

export function renderHosts({ hosts }: Operation): string[] {
  const rows = hosts.map(({ address, state, error, rolledBack }) => [
    address,
    enumWord(state),
    [error?.phase && `at ${error.phase}`, rolledBack && "rolled back"].filter(Boolean).join(", "),
  ]);
  return indented(table(rows));
}

/** The operation's problems and its hosts', each once. */
export function problemsOf({ problems, hosts }: Operation): Problem[] {
  const all = [...problems, ...hosts.flatMap(({ error }) => error ?? [])];
  return [...new Map(all.map((problem) => [summarise(problem), problem])).values()];
}
