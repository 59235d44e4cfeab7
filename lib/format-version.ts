import { refused } from "./errors.js";

/** The version of every stored or transmitted format. A format that changes gets a constant of its own. */
export const FORMAT_VERSION = 1;

/** Refuses a record of another version, because guessing at a newer format could damage a cluster. */
export function readable<T extends { version: number }>(what: string, record: T): T {
  if (record.version === FORMAT_VERSION) return record;
  throw refused({
    code: "UNKNOWN_FORMAT",
    message: `${what} has format version ${record.version}, and this Slipway reads version ${FORMAT_VERSION}`,
    next: "use the Slipway release that wrote it, or a newer one",
  });
}

/** Asserts that a value is present, such as a message field that its sender must set. */
export function required<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new TypeError(`${what} is missing`);
  return value;
}
