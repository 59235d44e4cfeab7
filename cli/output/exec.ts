import type { ExecResponse } from "../../lib/contracts/types.js";
import type { Output } from "./output.js";
import { problemJson } from "./problems.js";

const linesOf = (text: string): string[] => (text ? text.replace(/\n$/, "").split("\n") : []);

export function execJson({ host, exitCode, stdout, stderr, truncated, error }: ExecResponse): object {
  const state = exitCode === 0 ? "succeeded" : "failed";
  return {
    address: host,
    state,
    exitCode,
    stdout: Buffer.from(stdout).toString(),
    stderr,
    truncated,
    error: error && problemJson(error),
  };
}

/** Each line has its host before it, so that grep and sort keep it. */
export function showExec(output: Output, { host, exitCode, stdout, stderr, truncated, error }: ExecResponse): void {
  const labelled = (lines: string[]): string[] => lines.map((line) => `${host}: ${line}`);
  output.print(labelled(linesOf(Buffer.from(stdout).toString())));
  const ending = [
    ...(truncated ? ["(the rest of the output was dropped)"] : []),
    ...(exitCode ? [`(exit code ${exitCode})`] : []),
  ];
  output.notes(labelled([...linesOf(stderr), ...ending]));
  if (error) output.problems([{ ...error, host, check: "" }], "error");
}
