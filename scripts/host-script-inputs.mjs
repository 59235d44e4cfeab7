import { readFileSync } from "node:fs";
import { join } from "node:path";

export const INPUTS_FILE = join(import.meta.dirname, "host-script-inputs.txt");

/** Returns the words of each script's line, by the script's name. */
export function readScriptInputs() {
  const lines = [...readFileSync(INPUTS_FILE, "utf8").matchAll(/^([^#\s]+):(.*(?:\n {2}.*)*)/gm)];
  return new Map(
    lines.map(([, name, rest]) => {
      const matching = (pattern) => rest.split(/\s+/).filter((word) => pattern.test(word));
      return [name, { variables: matching(/^[a-z]\w*\??$/), scripts: matching(/\.sh$/), exclusions: matching(/^SC/) }];
    }),
  );
}
