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
