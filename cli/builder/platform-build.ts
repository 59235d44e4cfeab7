import { randomUUID } from "node:crypto";
import { readChunks } from "../../lib/files.js";
import type { BlobStore } from "../../lib/images/blob-store.js";
import { cachedLayer, type Layer, makeLayer, OPAQUE } from "../../lib/images/layer.js";
import { type Entries, moved } from "../../lib/images/tar.js";
import { appFolder } from "../../lib/names.js";
import type { BuildContext, Source } from "./build-context.js";
import { placeSources, unpacked } from "./copy-files.js";
import { type Action, type Dialect, expand, type Pairs } from "./kubefile/instruction.js";
import { isUrl } from "./kubefile/read-action.js";
import { describeApp, LaunchSettings } from "./launch-settings.js";
import type { Base } from "./read-base.js";
import { runCommand } from "./run-command.js";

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
