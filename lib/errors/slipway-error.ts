import type { Failure, FailureKind, Problem } from "../contracts/generated/slipway/v1/problem.js";

export type ProblemFields = Pick<Problem, "code" | "message"> & Partial<Problem>;

export function problem(fields: ProblemFields): Problem {
  return { next: "", file: "", line: 0, host: "", phase: "", output: "", check: "", ...fields };
}

/** Where and what, on one line. */
export function summarise({ file, line, host, phase, message }: Problem): string {
  const position = file && line ? `${file}:${line}` : file;
  return [position, host, phase, message].filter(Boolean).join(": ");
}

/** Every expected failure. Its kind decides the exit code, the gRPC status and whether a step is retried. */
export class SlipwayError extends Error implements Failure {
  override readonly name = "SlipwayError";
  readonly problems: Problem[];

  constructor(
    readonly kind: FailureKind,
    problems: ProblemFields[],
    options?: ErrorOptions,
  ) {
    const complete = problems.map(problem);
    super(complete.map(summarise).join("\n"), options);
    this.problems = complete;
  }
}

export const badInput = (...problems: ProblemFields[]): SlipwayError =>
  new SlipwayError("FAILURE_KIND_INPUT", problems);
export const refused = (...problems: ProblemFields[]): SlipwayError =>
  new SlipwayError("FAILURE_KIND_REFUSED", problems);
export const failed = (...problems: ProblemFields[]): SlipwayError => new SlipwayError("FAILURE_KIND_FAILED", problems);
export const transient = (...problems: ProblemFields[]): SlipwayError =>
  new SlipwayError("FAILURE_KIND_TRANSIENT", problems);
export const notFound = (...problems: ProblemFields[]): SlipwayError =>
  new SlipwayError("FAILURE_KIND_NOT_FOUND", problems);

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or library error, such as ENOENT. */
export function codeOf(error: unknown): unknown {
  return typeof error === "object" && error !== null && "code" in error ? error.code : undefined;
}

function explain(error: unknown): SlipwayError {
  const message = messageOf(error);
  // By name, since importing the client would slow every command's start.
  const isFromNats = error instanceof Error && error.name === "NatsError";
  if (isFromNats) return transient({ code: "NATS_FAULT", message: `NATS failed: ${message}`, next: "check NATS" });
  return failed({ code: "UNEXPECTED", message });
}

export function hasProblem(error: unknown, code: string): boolean {
  return error instanceof SlipwayError && error.problems.some((each) => each.code === code);
}

export function toFailure(error: unknown): Failure {
  const known = error instanceof SlipwayError ? error : explain(error);
  return { kind: known.kind, problems: known.problems };
}

export function fromFailure({ kind, problems }: Failure): SlipwayError {
  return new SlipwayError(kind, problems);
}
