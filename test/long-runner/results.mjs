import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";

const { SLIPWAY_CACHE, XDG_CACHE_HOME, SLIPWAY_TEST_SEED, SLIPWAY_CRDS } = process.env;

/** All checkouts of a user share this folder, so a result also counts in another copy of the same code. */
export const STATE_FOLDER = resolve(
  SLIPWAY_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "slipway"),
  "long-tests",
);

const sha256 = (content) => createHash("sha256").update(content).digest("hex");

/** Returns the path and the digest of each file that git does not ignore, whether or not it is committed. */
function readCheckout() {
  const listing = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  const isFile = (path) => statSync(path, { throwIfNoEntry: false })?.isFile();
  const paths = [...new Set(String(listing).split("\0"))].filter(isFile).sort();
  return paths.map((path) => [path, sha256(readFileSync(path))]);
}

/** Identifies the code that a test file runs on. That is every file but other tests and pages that it does not name. */
function codeIdOf(name, checkout) {
  const own = `test/long/${name}.test.ts`;
  const text = readFileSync(own, "utf8");
  const counts = ([path]) =>
    path.endsWith(".md") ? text.includes(basename(path)) : path === own || !path.endsWith(".test.ts");
  const settings = [process.version, SLIPWAY_TEST_SEED, Boolean(SLIPWAY_CRDS)];
  return sha256(JSON.stringify([settings, checkout.filter(counts)])).slice(0, 16);
}

/** The results of the named test files, on the code as it was when this object was made. */
export class Results {
  constructor(names) {
    const checkout = readCheckout();
    this.codeIds = new Map(names.map((name) => [name, codeIdOf(name, checkout)]));
    mkdirSync(join(STATE_FOLDER, "results"), { recursive: true });
  }

  #pathOf = (name, extension) => join(STATE_FOLDER, "results", `${name}.${this.codeIds.get(name)}.${extension}`);
  logOf = (name) => this.#pathOf(name, "log");
  isCurrent = (name) => codeIdOf(name, readCheckout()) === this.codeIds.get(name);
  forget = (name) => rmSync(this.#pathOf(name, "json"), { force: true });

  read(name) {
    const file = this.#pathOf(name, "json");
    return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : { state: "not yet run" };
  }

  record(name, result) {
    writeFileSync(this.#pathOf(name, "new"), JSON.stringify(result), { flush: true });
    renameSync(this.#pathOf(name, "new"), this.#pathOf(name, "json"));
  }
}
