import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { renderCode } from "../../../lib/hosts/render-script.js";
import { packagePath } from "../../../lib/package-path.js";
import { quote } from "../../../lib/shell.js";

const PRELUDE = renderCode("").slice(0, -2);

/** The text of each host script, by the script's name. */
export const HOST_SCRIPTS = new Map(
  ["lib", "services"]
    .flatMap((top) => readdirSync(packagePath(top), { recursive: true }).map((path) => packagePath(top, path)))
    .filter((path) => path.endsWith(".sh"))
    .map((path) => [basename(path), readFileSync(path, "utf8")]),
);

/**
 * Replaces the text of the prelude and of each script file with a line that names it, also where that text is inside a
 * quoted value. What remains is all that rendering adds: the choice and order of the files, and the assignments.
 */
export function abridge(script) {
  const sources = [["the prelude", PRELUDE], ...HOST_SCRIPTS].sort(([, a], [, b]) => b.length - a.length);
  let text = script;
  for (const [name, source] of sources)
    for (const form of [source, quote(source).slice(1, -1)]) text = text.replaceAll(form, `#include ${name}\n`);
  return text.replace(/^(#include .*\n)\n+/gm, "$1");
}
