import { builtInEnvNames } from "../../../../lib/clusterfile/env.js";
import type { Findings } from "../../../../lib/clusterfile/report.js";
import type { AppSettings, ClusterSpec } from "../../../../lib/contracts/types.js";
import type { Extension, ImageApp } from "../../../../lib/images/extension.js";
import { show } from "../../../../lib/messages.js";
import { appFolder, containedPath } from "../../../../lib/names.js";
import type { Env } from "./resolve-env.js";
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

/** Returns the apps to launch, in their order. */
export function selectApps(
  { application, env: ownEnv }: ClusterSpec,
  extension: Extension,
  clusterEnv: Env,
  findings: Findings,
): SelectedApp[] {
  const names = [...new Set(application?.launch?.names ?? extension.launchApps)];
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
    const settings = allSettings.find((entry) => entry.name === name);
    // As in sealer, the Clusterfile's env beats the app's own defaults only once the app has settings.
    const env = { ...clusterEnv, ...app.env, ...(settings && { ...ownEnv, ...builtIn, ...settings.env }) };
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
