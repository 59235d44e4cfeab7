import type { ErrorCode } from "yaml";
import type { Finding } from "../report.js";

const quoteIt = "if it is part of a value, put the value in single quotes";
const checkIndent = "line it up with its neighbours, and put values that hold `: ` in single quotes";

// The library's own messages quote the source, which may be a password.
const advice: Partial<Record<ErrorCode, [what: string, next: string]>> = {
  BAD_ALIAS: ["a `*` or `&` has no usable name after it", quoteIt],
  BAD_DQ_ESCAPE: ["a backslash in double quotes starts no known escape", "use single quotes, or double the backslash"],
  BAD_INDENT: ["the indentation is uneven, or a bracket above is not closed", "line it up, and close each [ and {"],
  BAD_SCALAR_START: ["a value starts with a character that YAML reserves", "put the value in single quotes"],
  BLOCK_AS_IMPLICIT_KEY: ["a value holds `: `, or the next line is indented too far", checkIndent],
  MISSING_CHAR: ["a quote, bracket, comma, colon or space is missing", "check this line and the ones above it"],
  MULTILINE_IMPLICIT_KEY: ["a line is not of the form `key: value`", "put a colon and a space after the key"],
  TAB_AS_INDENT: ["a tab is used for indentation", "indent with spaces"],
  TAG_RESOLVE_FAILED: ["a `!` starts an unknown tag", quoteIt],
};

/** Look like a space, a colon or nothing, and mean none of them to YAML. */
export const lookAlikes: RegExp = /[\u00a0\u2000-\u200f\u202f\u3000\ufeff\uff1a]/;

/** What pasting leaves behind, where the parser's own complaint would not name the cause. */
function adviseOnPaste(line: string): [what: string, next: string] | undefined {
  if (line.startsWith("```")) return ["this is a Markdown fence", "remove the lines of backticks around the YAML"];
  if (!lookAlikes.test(line)) return undefined;
  return ["the line has a special space or colon, as pasted from a web page", "retype it with plain spaces and `:`"];
}

export function adviseOnSyntax(code: ErrorCode, line: string): Finding {
  const [what, next] = adviseOnPaste(line) ??
    advice[code] ?? [
      "something here is out of place",
      "check the indentation, and put values with special characters in single quotes",
    ];
  return { code: "INVALID_YAML", message: `invalid YAML: ${what}`, next };
}
