import type { CallerRemoval } from "../contracts/types.js";
import { badInput, logAsWarning, messageOf, SlipwayError } from "../errors.js";
import { readIfPresent, writePrivateJson } from "../files.js";
import { FORMAT_VERSION, readable } from "../format-version.js";
import type { AccessLimits } from "./access-scope.js";

/** Each role includes the rights of the roles before it, except that `plan` lacks those of `backup`. */
export const ROLES = ["view", "backup", "plan", "operate", "administer"] as const;
export type Role = (typeof ROLES)[number];

/** As a grant's `certificate`, this accepts any certificate that the CA has issued to the caller's name. */
export const ANY_CERTIFICATE = "any";

export interface Grant extends AccessLimits {
  name: string;
  role: Role;
  /** The time at which the grant ends, in RFC 3339. */
  expires?: string | undefined;
  tokenSha256?: string | undefined;
  /** The SHA-256 fingerprint of the caller's certificate. */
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

// Returns the first unknown or invalid field. Ignoring a misspelt limit would leave the caller unlimited.
function faultIn(grant: Record<string, unknown>): string | undefined {
  const given = new Set(["name", "role", ...Object.keys(grant)]);
  return [...given].find((field) => !Object.hasOwn(FIELDS, field) || !FIELDS[field as keyof Grant](grant[field]));
}

interface AccessFile {
  callers: Grant[];
  /** The callers whose earlier kubeconfigs are revoked. An entry stays until all of those have expired. */
  removed: CallerRemoval[];
}

// No kubeconfig lasts longer than a year.
const REMOVALS_KEPT_MS: number = 366 * 86_400_000;

function readAccessFile(file: string): AccessFile {
  const text = readIfPresent(file);
  if (text === undefined) return { callers: [], removed: [] };
  try {
    const { callers, removed = [] } = readable(file, JSON.parse(text) as AccessFile & { version: number });
    for (const [index, grant] of callers.entries()) {
      const field = faultIn({ ...grant });
      if (field) throw new Error(`the ${field} of caller ${index + 1} is unknown, missing or malformed`);
      if (callers.findIndex(({ name }) => name === grant.name) < index)
        throw new Error(`${grant.name} is listed twice`);
    }
    if (!removed.every(({ caller, removedAt }) => FIELDS.name(caller) && FIELDS.expires(removedAt)))
      throw new Error("an entry of `removed` lacks its caller or its time");
    return {
      callers,
      removed: removed.filter(({ removedAt }) => Date.now() - Date.parse(removedAt) < REMOVALS_KEPT_MS),
    };
  } catch (error) {
    if (error instanceof SlipwayError) throw error;
    throw badInput({
      code: "BAD_ACCESS_FILE",
      file,
      message: messageOf(error),
      next: "correct it, or delete it and add the callers again with `slipway access add`",
    });
  }
}

/** A missing file has no grants. */
export const readGrants = (file: string): Grant[] => readAccessFile(file).callers;

export const readRemovals = (file: string): CallerRemoval[] => readAccessFile(file).removed;

/** Whether the file lets nobody in because it cannot be read or understood. */
export function isAccessFileDamaged(file: string): boolean {
  try {
    readGrants(file);
    return false;
  } catch (error) {
    logAsWarning("the access file is damaged, so every caller is refused")(error);
    return true;
  }
}

/** Naming a caller as `revoked` makes servers revoke the kubeconfigs that it has been issued so far. */
export function writeGrants(file: string, callers: Grant[], revoked?: string): void {
  const removed = readRemovals(file).filter(({ caller }) => caller !== revoked);
  if (revoked) removed.push({ caller: revoked, removedAt: new Date().toISOString() });
  writePrivateJson(file, { version: FORMAT_VERSION, callers, ...(removed.length > 0 && { removed }) });
}

/** Whether the kubeconfigs of the earlier grant could have rights, or reach a cluster, for which the later one gives none. */
export function takesKubeconfigsAway(earlier: Grant, later: Grant): boolean {
  const isNarrowed = (limit: "clusters" | "pools"): boolean =>
    later[limit] !== undefined && !earlier[limit]?.every((pattern) => later[limit]?.includes(pattern));
  const [was, is] = [ROLES.indexOf(earlier.role), ROLES.indexOf(later.role)];
  return was >= ROLES.indexOf("operate") && (is < was || isNarrowed("clusters") || isNarrowed("pools"));
}

/** The grant replaces an earlier one of the same name, whose credentials then stop working. */
export function putGrant(file: string, grant: Grant): void {
  const grants = readGrants(file);
  const isRevoked = grants.some((earlier) => earlier.name === grant.name && takesKubeconfigsAway(earlier, grant));
  writeGrants(file, [...grants.filter(({ name }) => name !== grant.name), grant], isRevoked ? grant.name : undefined);
}
