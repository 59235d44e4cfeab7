import { parseDuration } from "../duration.js";

export const DEFAULT_LIFETIME_SECONDS: number = 10 * 365 * 86_400;
/** A CA cannot be renewed in place, so it gets the longest lifetime there is. */
export const LONGEST_LIFETIME_SECONDS: number = 100 * 365 * 86_400;
const SHORTEST_LIFETIME_SECONDS = 60;

/** A certificate with fewer days left is reported as due for renewal. */
export const DUE_DAYS = 30;

export const LIFETIME_ADVICE = "write a time from 1m to 100y, such as 10y, 365d or 8760h";

export const isLifetime = (seconds: number): boolean =>
  seconds >= SHORTEST_LIFETIME_SECONDS && seconds <= LONGEST_LIFETIME_SECONDS;

/** Returns a lifetime in seconds. kubeadm's form, such as 8760h0m0s, is accepted too. */
export function parseLifetime(text: string): number | undefined {
  const seconds = parseDuration(text) ?? 0;
  return isLifetime(seconds) ? seconds : undefined;
}
