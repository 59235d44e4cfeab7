import type { Problem } from "../../lib/contracts/types.js";
import { summarise } from "../../lib/errors/slipway-error.js";

/** Names the Clusterfile that `run` writes from its flags. Nobody sees that file, so its lines mean nothing. */
export const FLAGS_AS_FILE = "(command line)";

const OUTPUT_LINES = 15;

export function asSeen(problem: Problem): Problem {
  return problem.file === FLAGS_AS_FILE ? { ...problem, file: "", line: 0 } : problem;
}

export function outputLines(output: string): string[] {
  // Of a line that redraws itself, a terminal would have shown the last version.
  const lines = output.split("\n").map((line) => line.trimEnd().split("\r").at(-1) ?? "");
  return lines.filter(Boolean).map((line) => `  | ${line}`);
}

export function renderProblem(problem: Problem, label: "error" | "warning" | "problem"): string[] {
  return [
    ...`${label}: ${summarise(asSeen(problem))}`.split("\n").map((line, index) => (index > 0 ? `  ${line}` : line)),
    ...outputLines(problem.output).slice(-OUTPUT_LINES),
    ...(problem.next ? [`  next: ${problem.next}`] : []),
  ];
}

export function problemJson(problem: Problem): Partial<Problem> {
  return Object.fromEntries(Object.entries(asSeen(problem)).filter(([, value]) => value));
}
