import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { delimiter, join, posix } from "node:path";
import { Findings } from "../../lib/clusterfile/report.js";
import type { Image } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors.js";
import { readChunks } from "../../lib/files.js";
import type { BlobStore } from "../../lib/images/blob-store.js";
import { type Extension, readExtension } from "../../lib/images/extension.js";
import { FileTree, readFolder } from "../../lib/images/file-tree.js";
import { EXTENSION_ANNOTATION } from "../../lib/images/labels.js";
import { cachedLayer, type Layer, makeLayer, OPAQUE, WHITEOUT } from "../../lib/images/layer.js";
import { type ImageSource, readImage, readLayer } from "../../lib/images/read-image.js";
import { REGISTRY_FOLDER } from "../../lib/images/registry-files.js";
import { type Entries, type Entry, moved } from "../../lib/images/tar.js";
import { appFolder } from "../../lib/names.js";
import type { BuildContext, Source } from "./build-context.js";
import { placeSources, unpacked, writeFolder } from "./copy-files.js";
import { type Action, type Dialect, expand, InstructionError, type Pairs } from "./kubefile/instruction.js";
import { isUrl } from "./kubefile/read-action.js";
import { describeApp, LaunchSettings } from "./launch-settings.js";

export interface StoredBase {
  image: Image;
  source: ImageSource;
}

/** What a build starts from. */
interface Base {
  layers: Layer[];
  /** The base's files, without the container images, which no instruction reads. */
  rootfs: FileTree;
  labels: Record<string, string>;
  /** The extension is undefined for `scratch` and for an ordinary container image. */
  extension: Extension | undefined;
}

export async function readBase(
  stored: StoredBase | undefined,
  architecture: string,
  scratch: BlobStore,
): Promise<Base> {
  const rootfs = new FileTree();
  if (!stored) return { layers: [], rootfs, labels: {}, extension: undefined };
  const { image, source } = stored;
  const platform = (await readImage(source)).platforms.find((each) => each.architecture === architecture);
  if (!platform) {
    const message = `${image.name} is for ${image.architectures.join(", ")}, and not for ${architecture}`;
    throw new InstructionError(message, "use a base that has it, or another --platform");
  }
  for (const layer of platform.layers) {
    const { registryOnly } = image.layers.find(({ digest }) => digest === layer.digest) ?? {};
    if (!registryOnly) await rootfs.unpack(readLayer(source, layer), scratch, REGISTRY_FOLDER);
  }
  const [json, findings] = [platform.manifest.value.annotations?.[EXTENSION_ANNOTATION], new Findings()];
  const extension = json ? readExtension(json, findings) : undefined;
  if (findings.problems.length > 0) throw badInput(...findings.problems);
  const { rootfs: { diff_ids: diffIds = [] } = {}, config } = platform.config.value;
  const layers = platform.layers.map(({ mediaType, digest, size }, index) => ({
    // An OCI manifest must not name Docker's type for the same bytes.
    mediaType: mediaType?.includes("docker") ? undefined : mediaType,
    ...{ digest, size, diffId: diffIds[index] ?? "" },
  }));
  return { layers, rootfs, labels: config?.Labels ?? {}, extension };
}

export interface BuildTerms {
  architecture: string;
  dialect: Dialect;
  context: BuildContext;
  buildArgs: Record<string, string>;
  /** Runs each RUN again, even if its inputs have not changed. */
  noCache: boolean;
  scratch: BlobStore;
}

type Of<Kind> = Extract<Action, { kind: Kind }>;

/** Carries out a Kubefile's instructions for one architecture. */
export class PlatformBuild {
  /** The layers that this build adds on top of the base image's. */
  readonly layers: Layer[] = [];
  readonly changedPaths = new Set<string>();
  readonly labels: Record<string, string>;
  readonly settings: LaunchSettings;
  readonly #args = new Map<string, string>();

  constructor(
    private readonly base: Base,
    private readonly terms: BuildTerms,
  ) {
    this.labels = { ...base.labels };
    this.settings = new LaunchSettings(base.extension);
  }

  async carryOut(action: Action): Promise<void> {
    const { settings } = this;
    switch (action.kind) {
      case "from":
        return;
      case "copy":
        return this.#copy(action);
      case "run":
        return this.#run(action);
      case "app":
        return this.#addApp(action);
      case "arg":
        return this.#declare(action.pairs);
      case "env":
        return void Object.assign(settings.env, this.#expandAll(action.pairs));
      case "label":
        return void Object.assign(this.labels, this.#expandAll(action.pairs));
      case "app-env":
        return void Object.assign(settings.app(action.name).env, this.#expandAll(action.pairs));
      case "app-commands":
        settings.app(action.name).commands = action.commands;
        return;
      case "cmd":
        return settings.launch({
          ...action,
          commands: action.commands.map((command) => expand(command, this.#args, "stays")),
        });
      default:
        return settings.launch(action);
    }
  }

  get #variables(): Map<string, string> {
    return new Map([["ARCH", this.terms.architecture], ...this.#args, ...Object.entries(this.settings.env)]);
  }

  #expand(text: string): string {
    return expand(text, this.#variables, "defaults");
  }

  /** An ARG that is declared again without a value keeps its current value. */
  #declare(pairs: Pairs): void {
    const given = new Map(Object.entries(this.terms.buildArgs));
    for (const [name, value] of pairs) {
      this.#args.set(name, given.get(name) ?? (value ? this.#expand(value) : (this.#variables.get(name) ?? "")));
    }
  }

  #expandAll(pairs: Pairs): Record<string, string> {
    return Object.fromEntries(pairs.map(([name, value]) => [name, this.#expand(value)]));
  }

  async #addLayer(entries: Entries): Promise<void> {
    if (Object.keys(entries).length === 0) return;
    this.layers.push(await makeLayer(entries));
    this.base.rootfs.apply(entries);
    for (const path of Object.keys(entries)) this.changedPaths.add(path);
  }

  async #copy({ sources: named, target, unpacks, mode }: Of<"copy">): Promise<void> {
    const { context, scratch, dialect } = this.terms;
    const sources: Source[] = [];
    for (const name of named.map((each) => this.#expand(each))) {
      for (const source of await context.read(name))
        sources.push(unpacks && !isUrl(name) ? await unpacked(source, scratch) : source);
    }
    const entries = placeSources(sources, this.#expand(target), this.base.rootfs, dialect);
    for (const [path, entry] of Object.entries(entries))
      if (mode !== undefined && "file" in entry) entries[path] = { ...entry, mode };
    await this.#addLayer(entries);
  }

  async #addApp({ name, sources: named, labelPrefix }: Of<"app">): Promise<void> {
    const parts: Entries[] = [];
    for (const each of named) {
      for (const source of await this.terms.context.read(this.#expand(each)))
        parts.push(source.content ?? { [source.name]: source.entry });
    }
    // An app that is declared again keeps none of its earlier files.
    const emptying: Entries = this.base.rootfs.get(appFolder(name)) ? { [OPAQUE]: { text: "" } } : {};
    await this.#addLayer(moved(Object.assign(emptying, ...parts), appFolder(name)));
    this.settings.apps.set(name, await describeApp(name, parts));
    if (labelPrefix) this.labels[labelPrefix + name] = "true";
  }

  async #run({ command }: Of<"run">): Promise<void> {
    const { rootfs, layers } = this.base;
    const { scratch, noCache } = this.terms;
    const env = Object.fromEntries(this.#variables);
    const key = [[...layers, ...this.layers].map(({ digest }) => digest), command, env, noCache && randomUUID()];
    const layer = await cachedLayer(key, () => runCommand(command, env, rootfs, scratch));
    this.layers.push(layer);
    const before = new Map(rootfs.entries);
    await rootfs.unpack(readChunks(layer.file), scratch);
    for (const [path, entry] of rootfs.entries) if (before.get(path) !== entry) this.changedPaths.add(path);
  }
}

function identityOf(entry: Entry | undefined): string {
  if (!entry || "folder" in entry) return entry ? "folder" : "";
  return "file" in entry ? `${entry.digest} ${(entry.mode ?? 0) & 0o755}` : JSON.stringify(entry);
}

/**
 * Runs a RUN command on this machine, as the current user, in a copy of the rootfs. Returns the changes as a layer's
 * entries.
 */
async function runCommand(
  command: string,
  env: Record<string, string>,
  rootfs: FileTree,
  scratch: BlobStore,
): Promise<Entries> {
  const before = rootfs.under("");
  const cwd = await writeFolder(before, scratch);
  // The image's programs come last, since they may be for another architecture.
  const PATH = [process.env.PATH, join(cwd, "bin")].join(delimiter);
  const child = spawn("bash", ["-c", `umask 022\n${command}`], {
    cwd,
    env: { ...process.env, PATH, ...env },
    stdio: ["ignore", 2, 2],
  });
  const [exitCode, signal] = await once(child, "close");
  if (exitCode !== 0) {
    throw new InstructionError(
      `RUN ended with ${signal ?? `exit code ${exitCode}`}`,
      "read its output above, and fix the command",
    );
  }
  const after = new Map(Object.entries(await readFolder(cwd)));
  const changed = [...after].filter(([path, entry]) => identityOf(entry) !== identityOf(rootfs.entries.get(path)));
  const isFolder = (path: string): boolean => path === "." || identityOf(after.get(path)) === "folder";
  const isGone = (path: string): boolean =>
    !after.has(path) || isFolder(path) !== (identityOf(before[path]) === "folder");
  const whiteouts = Object.keys(before)
    .filter((path) => isGone(path) && isFolder(posix.dirname(path)))
    .map((path): [string, Entry] => [posix.join(posix.dirname(path), WHITEOUT + posix.basename(path)), { text: "" }]);
  return Object.fromEntries([...whiteouts, ...changed]);
}
