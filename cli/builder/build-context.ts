import { readdir, realpath } from "node:fs/promises";
import { join, posix, relative } from "node:path";
import picomatch from "picomatch";
import type { Downloads } from "../../lib/download/downloads.js";
import { readIfPresent, unlessAbsent, unreadable } from "../../lib/files.js";
import { entryAt, isUnder, readFolder } from "../../lib/images/file-tree.js";
import type { Entries, Entry } from "../../lib/images/tar.js";
import { show } from "../../lib/messages.js";
import { InstructionError } from "./kubefile/instruction.js";
import { isUrl } from "./kubefile/read-action.js";

/** A file, or a folder with its `content`. */
export interface Source {
  name: string;
  entry: Entry;
  content?: Entries;
}

/** sealer 0.8's list of images with their registries' passwords. It never enters an image. */
export const LOGINS_FILE = "imageListWithAuth.yaml";

const matcher = (pattern: string): ((path: string) => boolean) =>
  picomatch(pattern, { dot: true, noextglob: true, nobrace: true });

/** The folder that a build may read from. */
export class BuildContext {
  private constructor(
    readonly folder: string,
    private readonly rules: { keeps: boolean; matches(path: string): boolean }[],
    private readonly downloads: Downloads,
  ) {}

  static async open(given: string, downloads: Downloads, loginsFile?: string): Promise<BuildContext> {
    const folder = await realpath(`${given}/.`).catch((error: unknown) => Promise.reject(unreadable(given, error)));
    const text = readIfPresent(join(folder, ".dockerignore")) ?? "";
    const lines = [...text.split("\n"), `**/${LOGINS_FILE}`]
      .map((line) => line.trim())
      .filter((line) => /^(?!#|!$)./.test(line));
    const rules = lines.map((line) => {
      const pattern = posix.join("/", line.replace(/^!/, "")).replace(/^\/|\/$/g, "") || "**";
      const [itself, inside] = [matcher(pattern), matcher(`${pattern}/**`)];
      return { keeps: line.startsWith("!"), matches: (path: string) => itself(path) || inside(path) };
    });
    const realLoginsFile = loginsFile && (await unlessAbsent<string>(loginsFile, realpath));
    const secret = realLoginsFile && relative(folder, realLoginsFile);
    if (secret) rules.push({ keeps: false, matches: (path) => path === secret });
    return new BuildContext(folder, rules, downloads);
  }

  /** Reads the files that a URL, a path or a wildcard names. */
  async read(source: string): Promise<Source[]> {
    if (isUrl(source)) {
      if (!URL.canParse(source)) throw new InstructionError("a source is not a valid URL", "check its host and port");
      const name = posix.basename(new URL(source).pathname) || "index.html";
      return [{ name, entry: { ...(await this.downloads.file(source)), mode: 0o644 } }];
    }
    const path = posix.normalize(source.replace(/^\/+/, "")).replace(/\/$/, "");
    if (isUnder(path, "..")) throw this.#outside(source);
    const found: Source[] = [];
    for (const each of await this.#matching(path)) found.push(...(await this.#sourceAt(each)));
    if (found.length > 0) return found;
    throw new InstructionError(
      `${show(source)} matches nothing in ${this.folder}`,
      "check the path, and .dockerignore",
    );
  }

  async #matching(pattern: string): Promise<string[]> {
    let paths = ["."];
    for (const part of pattern.split("/")) {
      const within = async (parent: string): Promise<string[]> => {
        if (!this.#isKept(parent) && !this.#hasExceptions) return [];
        const names = /[*?[]/.test(part) ? await unlessAbsent<string[]>(join(this.folder, parent), readdir) : [part];
        return (names ?? [])
          .filter((name) => name === part || matcher(part)(name))
          .sort()
          .map((name) => posix.join(parent, name));
      };
      paths = (await Promise.all(paths.map(within))).flat();
    }
    return paths;
  }

  async #sourceAt(path: string): Promise<Source[]> {
    const real = this.#isKept(path) && (await unlessAbsent<string>(join(this.folder, path), realpath));
    if (!real) return [];
    if (!isUnder(real, this.folder.replace(/\/$/, ""))) throw this.#outside(path);
    // A link must not be a way around .dockerignore.
    const isKept = (inner: string): boolean =>
      [path, relative(this.folder, real)].every((top) => this.#isKept(posix.join(top, inner)));
    const entry = isKept(".") && (await entryAt(real));
    if (!entry) return [];
    const content = "folder" in entry ? await readFolder(real, isKept, this.#hasExceptions) : undefined;
    return [{ name: posix.basename(path), entry, content }];
  }

  /** Whether .dockerignore has `!` rules. Only with those can an ignored folder hold a file that is kept. */
  get #hasExceptions(): boolean {
    return this.rules.some(({ keeps }) => keeps);
  }

  #isKept(path: string): boolean {
    return path === "." || (this.rules.findLast(({ matches }) => matches(path))?.keeps ?? true);
  }

  #outside(source: string): InstructionError {
    return new InstructionError(`${show(source)} leads out of ${this.folder}`, "copy it into the build's folder");
  }
}
