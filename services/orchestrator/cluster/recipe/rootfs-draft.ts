import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import { type Findings, inImage } from "../../../../lib/clusterfile/report.js";
import type { ImageFile, RootfsFile } from "../../../../lib/contracts/types.js";
import { show } from "../../../../lib/messages.js";
import { containedPath } from "../../../../lib/names.js";
import { compareText } from "./sorted.js";

export type ReadBlob = (digest: string) => Promise<Uint8Array>;

const NEW_FILE_MODE = 0o644;

/** The rootfs as hosts will have it: the image's files, under those that the recipe has written so far. */
export class RootfsDraft {
  readonly #image: Map<string, ImageFile>;
  readonly #written = new Map<string, RootfsFile>();
  readonly #folders = new Set<string>();

  constructor(
    files: Record<string, ImageFile>,
    private readonly readBlob: ReadBlob,
    private readonly findings: Findings,
  ) {
    this.#image = new Map(Object.entries(files));
    for (const path of this.#image.keys()) this.#noteFolders(path);
  }

  get written(): RootfsFile[] {
    return [...this.#written.values()].sort((a, b) => compareText(a.path, b.path));
  }

  has(path: string): boolean {
    return this.modeOf(path) !== undefined;
  }

  modeOf(path: string): number | undefined {
    return (this.#written.get(path) ?? this.#image.get(path))?.mode;
  }

  get paths(): string[] {
    return [...new Set([...this.#image.keys(), ...this.#written.keys()])];
  }

  /** Returns the sorted paths at any depth. */
  pathsUnder(folder: string): string[] {
    return this.paths.filter((path) => path.startsWith(`${folder}/`)).sort(compareText);
  }

  /** Returns undefined if the file is absent or unreadable. An unreadable file is reported. */
  async readText(path: string): Promise<string | undefined> {
    if (!this.has(path)) return undefined;
    const digest = this.#image.get(path)?.digest;
    const content = this.#written.get(path)?.content ?? (digest ? await this.readBlob(digest) : undefined);
    if (content && isUtf8(content)) return Buffer.from(content).toString();
    this.findings.error({
      code: "UNREADABLE_IMAGE_FILE",
      file: inImage(path),
      message: content ? "the file is not UTF-8 text" : "the file is larger than 4 MiB, too large to render or merge",
      next: "fix it in the image, or overwrite it with a Config",
    });
    return undefined;
  }

  write(path: string, text: string, mode: number = this.modeOf(path) ?? NEW_FILE_MODE): void {
    const obstacle = this.#obstacleTo(path);
    if (obstacle) {
      const next = "name a file inside the rootfs, such as etc/values.yaml";
      this.findings.error({ code: "INVALID_PATH", message: `${show(path)} cannot be written: ${obstacle}`, next });
    } else {
      this.#written.set(path, { path, mode, content: Buffer.from(text) });
      this.#noteFolders(path);
    }
  }

  #noteFolders(path: string): void {
    for (let parent = posix.dirname(path); !this.#folders.has(parent); parent = posix.dirname(parent)) {
      this.#folders.add(parent);
    }
  }

  #obstacleTo(path: string): string | undefined {
    if (containedPath(path) !== path) return "it is not a file inside the rootfs";
    if (this.#folders.has(path)) return "it is a folder";
    for (let parent = posix.dirname(path); parent !== "."; parent = posix.dirname(parent)) {
      if (this.has(parent)) return `${show(parent)} is a file`;
    }
    return undefined;
  }
}
