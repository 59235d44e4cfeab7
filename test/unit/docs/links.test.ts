import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../../lib/package-path.js";
import { codeSpansIn, PAGES, proseOf, read, SOURCES } from "./pages.js";

const anchorOf = (heading) =>
  heading
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-");

const anchorsIn = (page) => [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) => anchorOf(heading));

const linksIn = (page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));

const isMissing = (path) => !existsSync(packagePath(path));

test("every link leads to a file, and to a heading that the file has", () => {
  const links = PAGES.flatMap(linksIn);
  const isBroken = ({ target, anchor }) => isMissing(target) || (anchor && !anchorsIn(target).includes(anchor));
  expect(links.length).toBeGreaterThan(PAGES.length);
  expect(links.filter(isBroken)).toEqual([]);
});

test("the index links to every page of the manual", () => {
  const indexed = ["docs/README.md", ...linksIn("docs/README.md").map(({ target }) => target)];
  expect(PAGES.filter((page) => page.startsWith("docs/") && !indexed.includes(page))).toEqual([]);
});

test("the paths in the repository that pages name exist", () => {
  const isPath = (span) => /^(cli|lib|services|deploy|proto|test|\.ci|\.github)\/[\w./-]*$/.test(span);
  const paths = PAGES.flatMap((page) => codeSpansIn(proseOf(page)).filter(isPath));
  expect(paths).toContain("test/long");
  expect(paths.filter(isMissing)).toEqual([]);
});

test("the pages that the source names exist", () => {
  const pages = SOURCES.flatMap((path) => read(path).match(/(?<![\w/])docs\/[\w/-]+\.md/g) ?? []);
  expect(pages.length).toBeGreaterThan(0);
  expect(pages.filter(isMissing)).toEqual([]);
});
