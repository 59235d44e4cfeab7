import { existsSync, readFileSync } from "node:fs";
import { FORMAT_VERSION, readable } from "../contracts/format-version.js";
import { badInput, messageOf, SlipwayError } from "../errors/slipway-error.js";
import { writePrivateJson } from "../files/write-private.js";
import type { Limits } from "./reach.js";

/** Each may do all that those before it may. */
export const ROLES = ["view", "operate", "administer"] as const;
export type Role = (typeof ROLES)[number];

/** As a grant's `certificate`: any that the authority has issued to the caller's name. */
export const ANY_CERTIFICATE = "any";

export interface Grant extends Limits {
  name: string;
  role: Role;
  /** RFC 3339. */
  expires?: string | undefined;
  tokenSha256?: string | undefined;
  /** The SHA-256 fingerprint of the caller's. */
  certificate?: string | undefined;
}

export const isCallerName = (name: string): boolean => /^[A-Za-z0-9][\w.@-]{0,63}$/.test(name);

const isText = (value: unknown): value is string => typeof value === "string";
const isPatterns = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const FIELDS: Record<keyof Grant, (value: unknown) => boolean> = {
  name: (value) => isText(value) && isCallerName(value),
  role: (value) => ROLES.some((role) => role === value),
  expires: (value) => isText(value) && !Number.isNaN(Date.parse(value)),
  tokenSha256: (value) => isText(value) && /^[0-9a-f]{64}$/.test(value),
  certificate: isText,
  clusters: isPatterns,
  pools: isPatterns,
  images: isPatterns,
  ownImages: isPatterns,
};

// A misspelt limit would otherwise be no limit.
function faultIn(grant: Record<string, unknown>): string | undefined {
  const given = new Set(["name", "role", ...Object.keys(grant)]);
  return [...given].find((field) => !Object.hasOwn(FIELDS, field) || !FIELDS[field as keyof Grant](grant[field]));
}

/** None if there is no such file. */
export function readGrants(file: string): Grant[] {
  if (!existsSync(file)) return [];
  try {
    const { callers } = readable(file, JSON.parse(readFileSync(file, "utf8")) as { version: number; callers: Grant[] });
    for (const [index, grant] of callers.entries()) {
      const field = faultIn({ ...grant });
      if (field) throw new Error(`the ${field} of caller ${index + 1} is unknown, missing or malformed`);
      if (callers.findIndex(({ name }) => name === grant.name) < index)
        throw new Error(`${grant.name} is listed twice`);
    }
    return callers;
  } catch (error) {
    if (error instanceof SlipwayError) throw error;
    throw badInput({
      code: "BAD_ACCESS_FILE",
      file,
      message: messageOf(error),
      next: "correct it, or make it anew with `slipway access add`",
    });
  }
}

export const writeGrants = (file: string, callers: Grant[]): void =>
  writePrivateJson(file, { version: FORMAT_VERSION, callers });

/** It takes the place of an earlier one of that name, whose credentials then stop working. */
export function putGrant(file: string, grant: Grant): void {
  writeGrants(file, [...readGrants(file).filter(({ name }) => name !== grant.name), grant]);
}
