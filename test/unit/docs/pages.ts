import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../../lib/package-path.js";

export const read = (path) => readFileSync(packagePath(path), "utf8");

/** Lists the files under a folder of the repository, by their paths from its root. */
export const filesUnder = (folder, extension) =>
  readdirSync(packagePath(folder), { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(extension))
    .map((path) => join(folder, path));

export const PAGES = [
  ...readdirSync(packagePath(".")).filter((name) => name.endsWith(".md")),
  ...filesUnder("docs", ".md"),
];

export const SOURCES = ["cli", "lib", "services", "deploy"]
  .flatMap((folder) => filesUnder(folder, ".ts"))
  .filter((path) => !path.includes("/generated/"));

export const CODE_BLOCK = /^ *```(\w*)\n(.*?)^ *```/gms;

export const proseOf = (page) => read(page).replace(CODE_BLOCK, "");

export const codeSpansIn = (text) => [...text.matchAll(/`([^`\n]+)`/g)].map(([, span]) => span);

export const sectionOf = (page, heading) => read(page).split(`\n## ${heading}\n`)[1].split("\n## ")[0];

/** Returns the cells of each row of the text's tables, without the header rows. */
export const rowsIn = (text) =>
  [...text.matchAll(/^\|---.*\n((?:\|.*\n)+)/gm)]
    .flatMap(([, rows]) => rows.trimEnd().split("\n"))
    .map((row) => row.split(/(?<!\\)\|/).slice(1, -1));
