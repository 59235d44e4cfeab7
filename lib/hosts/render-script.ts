import { readFileSync } from "node:fs";
import { packagePath } from "../package-path.js";
import { quote, quoteAll } from "../shell.js";

export type ScriptVariables = Record<string, string | number | boolean | readonly string[]>;

const PRELUDE: string[] = [
  "prelude.sh",
  "claims.sh",
  "node-files.sh",
  "own-files.sh",
  "hosts-file.sh",
  "http-proxy.sh",
].map((name) => `lib/hosts/scripts/${name}`);

const sources = new Map<string, string>();

export function scriptSource(file: string): string {
  const source = sources.get(file) ?? readFileSync(packagePath(file), "utf8");
  sources.set(file, source);
  return source;
}

function assignment(name: string, value: ScriptVariables[string]): string {
  return `${name}=${typeof value === "object" ? `(${quoteAll(value)})` : quote(String(value))}`;
}

export const renderVariables = (variables: ScriptVariables): string[] =>
  Object.entries(variables).map(([name, value]) => assignment(name, value));

/**
 * Renders the prelude, the variables and the code. Values reach a script only as quoted assignments, never in its code.
 */
export function renderCode(code: string, variables: ScriptVariables = {}): string {
  return [...PRELUDE.map(scriptSource), ...renderVariables(variables), code, ""].join("\n");
}

/** Like `renderCode`, with the code read from files of the package. */
export function renderScript(files: string | string[], variables: ScriptVariables = {}): string {
  return renderCode([files].flat().map(scriptSource).join("\n"), variables);
}
