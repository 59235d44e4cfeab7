import type { Failure } from "../contracts/types.js";
import { badInput, fromFailure, SlipwayError, toFailure } from "../errors.js";

/** What one job may use. A Clusterfile with 10,000 hosts, each with settings of its own, needs a tenth of the time. */
export interface JobLimits {
  processorSeconds: number;
  memoryMegabytes: number;
}

/** The job process kills itself with one of these signals, which tells the service what limit it exceeded. */
export const OUT_OF_TIME = "SIGALRM";
export const OUT_OF_MEMORY = "SIGUSR2";

export type Outcome = { value: unknown } | { failure: Failure } | { error: unknown };

export type ToJobProcess =
  /** An argument that is a function stays in the service. `callbacks` has its position. */
  | { kind: "job"; module: string; name: string; args: unknown[]; callbacks: number[] }
  | { kind: "answer"; call: number; outcome: Outcome };

export type FromJobProcess =
  | { kind: "call"; call: number; callback: number; args: unknown[] }
  /** `bytes` estimates the result's size in memory. */
  | { kind: "done"; outcome: Outcome; bytes: number; isBloated: boolean };

/** An unexpected error is sent as it is, with its stack and its cause. */
export async function outcomeOf(work: () => unknown): Promise<Outcome> {
  try {
    return { value: await work() };
  } catch (error) {
    return error instanceof SlipwayError ? { failure: toFailure(error) } : { error };
  }
}

export function resultOf(outcome: Outcome): unknown {
  if ("value" in outcome) return outcome.value;
  throw "failure" in outcome ? fromFailure(outcome.failure) : outcome.error;
}

export const TOO_COSTLY = "REQUEST_TOO_COSTLY";

export const tooCostly = (what: string): SlipwayError =>
  badInput({
    code: TOO_COSTLY,
    message: `the request ${what}`,
    next: "look for a template, a Config or a setting that is repeated very often, or for each of many hosts",
  });
