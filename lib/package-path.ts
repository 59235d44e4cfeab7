import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

// This file runs from lib/ in tests and from dist/lib/ when built.
const above: string = dirname(dirname(fileURLToPath(import.meta.url)));
const root: string = existsSync(join(above, "package.json")) ? above : dirname(above);

/** Returns the path of a file that ships in the package beside the compiled code, such as a .proto file or a script. */
export function packagePath(...parts: string[]): string {
  return join(root, ...parts);
}

export const SLIPWAY_VERSION: string = JSON.parse(readFileSync(packagePath("package.json"), "utf8")).version;
