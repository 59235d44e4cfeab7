import { ADDON_MARK } from "../../../../lib/cluster/addons.js";
import { DEFAULT_NAMESPACE } from "../../../../lib/cluster/apps.js";
import { builtInEnvNames } from "../../../../lib/clusterfile/env.js";
import { renderedName } from "../../../../lib/clusterfile/host-files.js";
import { withSecretsOf } from "../../../../lib/clusterfile/placeholders.js";
import type { Findings } from "../../../../lib/clusterfile/report.js";
import type { AppEntry, AppLaunch, AppSettings, ClusterSpec } from "../../../../lib/contracts/types.js";
import { digestOf, sha256 } from "../../../../lib/digest.js";
import type { Extension, ImageApp } from "../../../../lib/images/extension.js";
import { isUnder } from "../../../../lib/images/file-tree.js";
import { APP_INSTALLER } from "../../../../lib/images/labels.js";
import { repositoryOf } from "../../../../lib/images/reference.js";
import { show } from "../../../../lib/messages.js";
import { appFolder, containedPath } from "../../../../lib/names.js";
import { quote } from "../../../../lib/shell.js";
import { type AppSource, appliedBy, sourceOfApp } from "./app-sources.js";
import type { Env } from "./resolve-env.js";
import type { RootfsDraft } from "./rootfs-draft.js";
import { compareText } from "./sorted.js";

/** An app of the image that this cluster launches. */
export interface SelectedApp extends Pick<ImageApp, "name" | "type" | "commands"> {
  /** The app's manifests or scripts, relative to the rootfs. */
  paths: string[];
  /** The env for the app's templates. */
  env: Env;
  /** sealer leaves the .tmpl files of an app without env alone: they may be meant for another program. */
  hasEnv: boolean;
  settings: AppSettings | undefined;
}

/** An app image's one entry is for all its apps. An app of the cluster image has an entry of its own, if any. */
function entryFor({ apps, image }: ClusterSpec, { type }: Extension, name: string): AppEntry | undefined {
  return apps.find((entry) => (type === APP_INSTALLER ? entry.image === image : entry.name === name));
}

/** Returns the apps to launch, in their order. */
export function selectApps(
  spec: ClusterSpec,
  extension: Extension,
  clusterEnv: Env,
  findings: Findings,
): SelectedApp[] {
  const { application, env: ownEnv } = spec;
  const listed = spec.apps.flatMap(({ name }) => name || []);
  const names = [...new Set([...(application?.launch?.names ?? extension.launchApps), ...listed])];
  const builtIn = Object.fromEntries(Object.entries(clusterEnv).filter(([name]) => builtInEnvNames.has(name)));
  const allSettings = application?.apps ?? [];
  const known = [...extension.apps.keys()].sort(compareText);
  const next = known.length > 0 ? `choose among the image's apps: ${known.join(", ")}` : "use an image that has it";
  for (const { name } of allSettings.filter((settings) => !names.includes(settings.name))) {
    const message = `the settings for the app ${show(name)} have no effect, since it is not launched`;
    findings.warn({ code: "NO_EFFECT", message, next: known.includes(name) ? "add it to launchApps" : next });
  }
  return names.flatMap((name) => {
    const app = extension.apps.get(name);
    if (!app) {
      findings.error({ code: "UNKNOWN_APP", message: `the image has no app ${show(name)} to launch`, next });
      return [];
    }
    const own = allSettings.find((each) => each.name === name);
    const entry = entryFor(spec, extension, name);
    // As in sealer, the Clusterfile's env beats the app's own defaults only once an Application has settings for it.
    const env = { ...clusterEnv, ...app.env, ...(own && { ...ownEnv, ...builtIn }), ...entry?.env, ...own?.env };
    const settings = entry?.name ? { name, commands: [], files: [], ...own, env: { ...entry.env, ...own?.env } } : own;
    const hasEnv = settings !== undefined || Object.keys({ ...extension.env, ...app.env }).length > 0;
    return { name, type: app.type, commands: app.commands, paths: pathsOf(app, findings), env, hasEnv, settings };
  });
}

function pathsOf({ name, files }: ImageApp, findings: Findings): string[] {
  return files.flatMap((file) => {
    // sealer records the entries of a folder with a leading slash.
    const path = containedPath(file.replace(/^\/+/, ""));
    if (path) return `${appFolder(name)}/${path}`;
    const message = `the image's app ${name} lists ${show(file)}, which is not a file inside its folder`;
    findings.error({ code: "INVALID_PATH", message, next: "build the image again" });
    return [];
  });
}

interface Launching {
  spec: ClusterSpec;
  imageDigest: string;
  extension: Extension;
  apps: SelectedApp[];
}

/** Raw commands, if there are any, replace the apps. Each is a separate launch, so a rerun skips finished ones. */
export function renderLaunches(
  { spec, imageDigest, extension, apps }: Launching,
  rootfs: RootfsDraft,
  findings: Findings,
): AppLaunch[] {
  const own = spec.application?.commands ?? [];
  const commands = own.length > 0 ? own : extension.launchCommands;
  const launchesApps = commands.length === 0 || extension.appsFirst;
  if (!launchesApps && apps.length > 0) {
    const whose = own.length > 0 ? "the Clusterfile's" : "the image's";
    findings.warn({
      code: "APPS_NOT_LAUNCHED",
      message: `${whose} commands run instead of these apps: ${apps.map(({ name }) => name).join(", ")}`,
      next: "make sure that the commands install all that the cluster needs, its pod network included",
    });
  }
  const isAppImage = extension.type === APP_INSTALLER;
  const launch = (name: string, script: string, source: AppSource | undefined): AppLaunch => {
    const entry = entryFor(spec, extension, name);
    const defaults = extension.apps.get(name)?.env ?? {};
    // In any other app, Namespace is an ordinary env entry, and Helm has never been given it.
    const ofImage = defaults[ADDON_MARK] && defaults.Namespace;
    const namespace = (source && (entry?.namespace || (source.kind === "chart" && ofImage))) || DEFAULT_NAMESPACE;
    const values = source?.kind === "chart" ? (entry?.values ?? "") : "";
    // Clusters store the digest, so settings that an app does not use must leave it as it is.
    const used = values || namespace !== DEFAULT_NAMESPACE ? [namespace, JSON.parse(values || "{}")] : [];
    const read = rootfs.written.filter(({ path }) => isUnder(path, appFolder(name)) || script.includes(path));
    const digest = digestOf([imageDigest, script, read.map(({ path, content }) => [path, sha256(content)]), ...used]);
    const isRelease =
      script.includes("helm upgrade --install") &&
      apps.some((app) => app.name === name && !app.settings?.commands.length);
    const isManifest = apps.some(
      (app) => app.name === name && app.type === "kube" && !app.settings?.commands.length && app.commands.length === 0,
    );
    const settings = entry && { entry, secrets: withSecretsOf({ ...spec, secrets: [] }, spec, entry).secrets };
    return {
      ...{ name, script, key: `${isAppImage ? "app" : "base"}/${name}`, digest, isRelease, isManifest },
      ...{ kind: "", paths: [], ...source, namespace, settings, isListed: !isAppImage && entry !== undefined },
    };
  };
  // Every app image has a command-1, so the image's name keeps them apart.
  const prefix = isAppImage ? `${repositoryOf(spec.image)}/` : "";
  // One command of another kind may delete or replace what the others apply, so then all are just run.
  const applied = commands.map((command) => appliedBy([command], "", rootfs));
  const launches = [
    ...(launchesApps ? apps : []).map((app) =>
      launch(app.name, renderApp(app, rootfs, findings), sourceOfApp(app, rootfs)),
    ),
    ...commands.map((script, index) =>
      launch(`${prefix}command-${index + 1}`, script, applied.every(Boolean) ? applied[index] : undefined),
    ),
  ];
  checkEntries(launches, findings);
  return launches;
}

/** Settings that reach nothing are an error, since the app would silently run without them. */
function checkEntries(launches: AppLaunch[], findings: Findings): void {
  for (const entry of new Set(launches.map(({ settings }) => settings?.entry))) {
    const own = launches.filter(({ settings }) => settings?.entry === entry);
    const unused = (what: string, next: string): void =>
      findings.error({ code: "INVALID_APP_ENTRY", message: `${entry?.image || entry?.name} ${what}`, next });
    if (entry?.values && !own.some(({ kind }) => kind === "chart"))
      unused("has values, but no chart that Slipway launches", "give `env` instead, which reaches its templates");
    if (entry?.namespace && !own.some(({ kind }) => kind))
      unused("has a namespace, but only commands, which choose their own", "remove the namespace");
  }
}

function renderApp(app: SelectedApp, rootfs: RootfsDraft, findings: Findings): string {
  const folder = quote(appFolder(app.name));
  if (app.settings?.commands.length) return scriptOf(app.settings.commands.map(isolated));
  if (app.commands.length > 0) return scriptOf([`cd ${folder}`, ...app.commands.map(isolated)]);
  if (app.type === "helm") return scriptOf([`helm upgrade --install ${quote(app.name)} ${folder}`]);
  const paths = [...new Set(app.paths.map(renderedName))];
  if ((app.type !== "kube" && app.type !== "shell") || paths.length === 0) {
    findings.error({
      code: "APP_WITHOUT_COMMAND",
      message: `the image does not say how to launch the app ${app.name}`,
      next: "give it launch.cmds under spec.configs in an Application document",
    });
    return "";
  }
  // This is only a warning, because the image's index leaves out symbolic links.
  for (const path of paths.filter((listed) => !rootfs.has(listed))) {
    const message = `the app ${app.name} needs ${show(path)}, which is not a regular file of the image`;
    findings.warn({ code: "MISSING_APP_FILE", message, next: "add it to the image, or supply it with a Config" });
  }
  return scriptOf(paths.map((path) => `${app.type === "kube" ? "kubectl apply -f" : "bash"} ${quote(path)}`));
}

/** Runs a command in a subshell, so that `set -e` does not affect it and its `cd` or `exit` affects no other. */
const isolated = (command: string): string => `(set +e; eval ${quote(command)})`;

/** The commands are not joined by `&&`, under which Bash ignores a command's own `set -e`. */
const scriptOf = (commands: string[]): string => ["set -e", ...commands, ""].join("\n");
