import { SECURITY_PROFILES } from "../cluster/security-profile.js";
import type { SecuritySettings } from "../contracts/types.js";
import { findIgnoringCase, show, suggest } from "../messages.js";
import type { Field } from "./field.js";

/** Returns undefined if the file names no profile, which leaves the choice to the cluster. */
export function readSecurity(field: Field): SecuritySettings | undefined {
  // A mistyped key is an error, or the user would believe that the cluster is hardened.
  const { profile } = field.section(["profile"], { strict: true });
  const text = profile.text(`write one of ${SECURITY_PROFILES.join(", ")}`);
  const known = findIgnoringCase(text, SECURITY_PROFILES);
  if (text && !known)
    profile.error("INVALID_SECURITY_PROFILE", `cannot be ${show(text)}`, suggest(text, SECURITY_PROFILES));
  return known && { profile: known };
}
