import type { Problem } from "../../lib/contracts/types.js";
import { summarise } from "../../lib/errors.js";
import { waivableNames } from "../../lib/hosts/preflight.js";
import { counted, indented, table } from "./text.js";

/**
 * The name of the Clusterfile that `run` builds from its flags. The user never sees that file, so errors omit its
 * lines.
 */
export const FLAGS_AS_FILE = "(command line)";

const OUTPUT_LINES = 15;

function withoutGeneratedFile(problem: Problem): Problem {
  return problem.file === FLAGS_AS_FILE ? { ...problem, file: "", line: 0 } : problem;
}

export function outputLines(output: string): string[] {
  // If a line redraws itself with carriage returns, only its last version is kept, as on a terminal.
  const lines = output.split("\n").map((line) => line.trimEnd().split("\r").at(-1) ?? "");
  return lines.filter(Boolean).map((line) => `  | ${line}`);
}

export function renderProblem(problem: Problem, label: "error" | "warning" | "problem"): string[] {
  return [
    ...`${label}: ${summarise(withoutGeneratedFile(problem))}`
      .split("\n")
      .map((line, index) => (index > 0 ? `  ${line}` : line)),
    ...outputLines(problem.output).slice(-OUTPUT_LINES),
    ...(problem.next ? [`  next: ${problem.next}`] : []),
  ];
}

export function problemJson(problem: Problem): Partial<Problem> {
  return Object.fromEntries(Object.entries(withoutGeneratedFile(problem)).filter(([, value]) => value));
}

/** Renders all hosts' problems as one table, followed by the advice for each check. */
export function renderPreflight(problems: Problem[]): string[] {
  if (problems.length === 0) return [];
  const hosts = [...new Set(problems.map(({ host }) => host))];
  const order = new Map(hosts.map((host, index) => [host, index]));
  const sorted = problems
    .map(withoutGeneratedFile)
    .sort((a, b) => a.line - b.line || (order.get(a.host) ?? 0) - (order.get(b.host) ?? 0));
  const rows = sorted.flatMap(({ host, line, check, message, output }) => [
    [host, line ? String(line) : "", check, message],
    ...outputLines(output)
      .slice(-3)
      .map((text) => ["", "", "", text.trim()]),
  ]);
  const advice = new Set(sorted.filter(({ next }) => next).map(({ check, next }) => `next, for ${check}: ${next}`));
  const waivable = waivableNames.filter((name) => problems.some(({ check }) => check === name));
  return [
    `error: preflight found ${counted(problems.length, "problem")} on ${counted(hosts.length, "host")}`,
    ...indented(table([["HOST", "LINE", "CHECK", "PROBLEM"], ...rows])),
    ...indented([...advice]),
    ...indented(waivable.length > 0 ? [`to go ahead anyway, add --waive ${waivable.join()}`] : []),
  ];
}
