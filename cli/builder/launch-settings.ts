import type { Findings } from "../../lib/clusterfile/report.js";
import { readChunks } from "../../lib/files.js";
import type { Extension, ImageApp } from "../../lib/images/extension.js";
import { APP_INSTALLER, LABELS } from "../../lib/images/labels.js";
import { type Entries, type Entry, readTar } from "../../lib/images/tar.js";
import { show } from "../../lib/messages.js";
import { quote } from "../../lib/shell.js";
import { type Action, InstructionError } from "./kubefile/instruction.js";

export async function isPackedChart(path: string, entry: Entry | undefined): Promise<boolean> {
  if (!entry || !("file" in entry) || !/\.(tgz|tar\.gz)$/.test(path)) return false;
  let found = false;
  const look = async ({ path: inner }: { path: string }): Promise<void> => {
    found ||= /^[^/]+\/Chart\.yaml$/.test(inner);
  };
  return readTar(readChunks(entry.file), look).then(
    () => found,
    () => false,
  );
}

/** An app's type decides how it is launched. An app with mixed files has no type. */
export async function describeApp(name: string, sources: Entries[]): Promise<ImageApp> {
  const filesIn = (entries: Entries): string[] =>
    Object.keys(entries).filter((path) => !("folder" in (entries[path] ?? {})));
  const files = [...new Set(sources.flatMap((entries) => filesIn(entries).sort()))];
  const app = { name, type: "", files: [], env: {}, commands: [] };
  const allAre = (kind: RegExp): boolean => files.length > 0 && files.every((file) => kind.test(file));
  if (files.includes("Chart.yaml")) return { ...app, type: "helm", files: [name] };
  if (allAre(/\.ya?ml(\.tmpl)?$/)) return { ...app, type: "kube", files };
  if (allAre(/\.sh(\.tmpl)?$/)) return { ...app, type: "shell", files };
  const [only = ""] = files;
  const isChart = files.length === 1 && (await isPackedChart(only, sources[0]?.[only]));
  return isChart ? { ...app, commands: [`helm upgrade --install ${quote(name)} ${quote(`./${only}`)}`] } : app;
}

/** An image's env, apps and launch commands. They start as the base image's, and the instructions change them. */
export class LaunchSettings {
  readonly env: Record<string, string>;
  readonly apps: Map<string, ImageApp>;
  #chosen: { launchApps: string[]; launchCommands: string[] } | undefined;
  readonly #added: string[] = [];

  constructor(private readonly base: Extension | undefined) {
    this.env = { ...base?.env };
    this.apps = new Map(structuredClone([...(base?.apps ?? [])]));
  }

  app(name: string): ImageApp {
    const app = this.apps.get(name);
    if (app) return app;
    throw new InstructionError(`there is no app ${show(name)}`, "declare it on an earlier line with APP");
  }

  launch(action: Extract<Action, { kind: "launch" | "cmd" | "cmds" }>): void {
    if (action.kind === "launch")
      this.#chosen = { launchApps: action.names.map((name) => this.app(name).name), launchCommands: [] };
    else if (action.kind === "cmds") this.#chosen = { launchApps: [], launchCommands: action.commands };
    else this.#added.push(...action.commands);
  }

  /** Without LAUNCH or CMDS, an image that installs Kubernetes launches what its base does, and then its own CMDs. */
  extension(type: string): Extension {
    const { env, apps } = this;
    if (this.#chosen) return { type, env, apps, ...this.#chosen, appsFirst: false };
    const { launchApps = [], launchCommands = [], appsFirst } = (type !== APP_INSTALLER && this.base) || {};
    const commands = [...launchCommands, ...this.#added];
    const isAppsFirst = launchApps.length > 0 && commands.length > 0 && (appsFirst || launchCommands.length === 0);
    return { type, env, apps, launchApps, launchCommands: commands, appsFirst: isAppsFirst };
  }

  warnOfGaps(
    { type, launchApps, launchCommands }: Extension,
    labels: Record<string, string>,
    findings: Findings,
  ): void {
    const warn = (message: string, next: string): void => findings.warn({ code: "NOT_LAUNCHED", message, next });
    const networks = [...this.apps.keys()].filter((name) => labels[LABELS.cniPrefix + name]);
    if (type !== APP_INSTALLER && networks.length > 0 && !networks.some((name) => launchApps.includes(name))) {
      warn(
        `the pod network ${networks.join(", ")} is not launched`,
        "name it first in LAUNCH, unless a command installs one",
      );
    }
    if (type === APP_INSTALLER && launchApps.length + launchCommands.length === 0) {
      warn("the image launches nothing", "end the Kubefile with LAUNCH, or name its apps in an Application document");
    }
    const launched = launchApps.flatMap((name) => this.apps.get(name) ?? []);
    for (const { name } of launched.filter((app) => !app.type && app.commands.length === 0)) {
      warn(
        `the files of the app ${name} are not all manifests, all scripts or a chart`,
        "say how to launch it with APPCMDS",
      );
    }
  }
}
