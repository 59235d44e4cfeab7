import { FIRM_CHECKS, waivableNames } from "../preflight/checks.js";
import { findIgnoringCase, suggest } from "./near-miss.js";
import { type Finding, show } from "./report.js";

/** The check's own spelling, or what is wrong with the name. */
export function readWaiver(text: string): string | Finding {
  const check = findIgnoringCase(text, waivableNames);
  if (check) return check;
  const code = "INVALID_WAIVER";
  return findIgnoringCase(text, FIRM_CHECKS)
    ? { code, message: `the check ${text} cannot be waived`, next: "mend what it reports, or use another host" }
    : { code, message: `${show(text)} is not a preflight check`, next: suggest(text, waivableNames) };
}
