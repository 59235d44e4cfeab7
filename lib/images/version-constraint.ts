import semver from "semver";

interface Term {
  range: string;
  isNegated: boolean;
}

const TERM: RegExp = /v?[\dxX*][\w.*+-]*\s+-\s+v?[\dxX*][\w.*+-]*|(?:[<>=!~^]+\s*)?[^\s,]+/g;

/** Parses npm's range syntax, extended by commas and `!=`, into alternatives whose terms must all hold. */
function parse(constraint: string): Term[][] | undefined {
  const alternatives = constraint.split("||").map((alternative) =>
    (alternative.match(TERM) ?? []).map((term) => ({
      range: term.replace(/^!=/, "").replace(/^=([<>])/, "$1="),
      isNegated: term.startsWith("!="),
    })),
  );
  const isSound = (terms: Term[]): boolean =>
    terms.length > 0 && terms.every(({ range }) => range && semver.validRange(range));
  return alternatives.every(isSound) ? alternatives : undefined;
}

export const isConstraint = (text: string): boolean => parse(text) !== undefined;

/** An empty constraint allows every version, and a malformed one none. */
export function meetsConstraint(version: string, constraint: string): boolean {
  if (constraint.trim() === "") return true;
  if (!semver.valid(version)) return false;
  const holds = ({ range, isNegated }: Term): boolean =>
    semver.satisfies(version, range, { includePrerelease: /\d-\w/.test(range) }) !== isNegated;
  return parse(constraint)?.some((terms) => terms.every(holds)) ?? false;
}
