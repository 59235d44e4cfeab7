import type { ProblemFields } from "../errors.js";
import { isAppName, isEnvName } from "../names.js";
import { KUBE_INSTALLER } from "./labels.js";

export interface ImageApp {
  name: string;
  /** The type is `helm`, `kube` or `shell`, or is empty for an app that has only commands. */
  type: string;
  files: string[];
  env: Record<string, string>;
  commands: string[];
}

/** What sealer's annotation says of an image. */
export interface Extension {
  type: string;
  env: Record<string, string>;
  apps: Map<string, ImageApp>;
  launchApps: string[];
  launchCommands: string[];
  /** The commands follow the apps, instead of replacing them. sealer has no such field. */
  appsFirst: boolean;
}

class Malformed extends Error {}

/** Returns undefined after reporting a problem. */
export function readExtension(json: string, findings: { error(problem: ProblemFields): void }): Extension | undefined {
  if (!json) {
    findings.error({
      code: "NOT_A_CLUSTER_IMAGE",
      message: "the image has no sealer.image.extension annotation: it is an ordinary image, or from before sealer 0.9",
      next: "use a cluster image made by Slipway or by sealer 0.9 or later, saved in OCI format",
    });
    return undefined;
  }
  try {
    return toExtension(JSON.parse(json));
  } catch (error) {
    if (!(error instanceof Malformed || error instanceof SyntaxError)) throw error;
    // JSON.parse quotes the text, which holds env values.
    const cause = error instanceof Malformed ? error.message : "it is not JSON";
    const message = `the image's sealer.image.extension annotation is malformed: ${cause}`;
    findings.error({ code: "INVALID_IMAGE_EXTENSION", message, next: "build the image again" });
    return undefined;
  }
}

export function writeExtension({ type, env: entries, apps, launchApps, launchCommands, appsFirst }: Extension): string {
  const applications = [...apps.values()].map(({ commands, ...app }) => ({ ...app, cmds: commands, version: "v1" }));
  const launch = { cmds: launchCommands, app_names: launchApps, apps_first: appsFirst || undefined };
  return JSON.stringify({ schemaVersion: "v1alpha1", type, applications, env: entries, launch });
}

function toExtension(value: unknown): Extension {
  const root = object(value, "it");
  const launch = object(root.launch, "launch");
  const apps = new Map(list(root.applications, "applications", toApp).map((app) => [app.name, app]));
  // sealer 0.9.3 kept each app's commands here.
  for (const config of list(launch.appConfigs, "launch.appConfigs", object)) {
    const app = apps.get(text(config.name, "launch.appConfigs[].name"));
    const commands = list(object(config.launch, "launch.appConfigs[].launch").cmds, "launch.appConfigs[].cmds", text);
    if (app?.commands.length === 0) app.commands = commands;
  }
  return {
    type: text(root.type, "type") || KUBE_INSTALLER,
    env: env(root.env, "env"),
    apps,
    launchApps: list(launch.app_names, "launch.app_names", text).filter(Boolean),
    launchCommands: list(launch.cmds, "launch.cmds", text).filter((command) => command.trim() !== ""),
    appsFirst: launch.apps_first === true,
  };
}

function toApp(value: unknown, place: string): ImageApp {
  const app = object(value, place);
  const name = text(app.name, `${place}.name`);
  if (!isAppName(name)) throw new Malformed(`${place}.name is not an app name`);
  return {
    name,
    type: text(app.type, `${place}.type`),
    // `launchfiles` is sealer 0.9.0's spelling.
    files: list(app.files ?? app.launchfiles, `${place}.files`, text),
    env: env(app.env, `${place}.env`),
    commands: list(app.cmds, `${place}.cmds`, text),
  };
}

// Go leaves out empty values or writes them as null, so each reader takes both for empty.
function object(value: unknown, place: string): Record<string, unknown> {
  if (value === undefined || value === null) return {};
  if (typeof value !== "object" || Array.isArray(value)) throw new Malformed(`${place} is not an object`);
  return value as Record<string, unknown>;
}

function list<T>(value: unknown, place: string, readItem: (item: unknown, place: string) => T): T[] {
  const items = value ?? [];
  if (!Array.isArray(items)) throw new Malformed(`${place} is not a list`);
  return items.map((item, index) => readItem(item, `${place}[${index}]`));
}

function text(value: unknown, place: string): string {
  const given = value ?? "";
  if (typeof given !== "string" || given.includes("\0")) throw new Malformed(`${place} is not text`);
  return given;
}

function env(value: unknown, place: string): Record<string, string> {
  const entries = Object.entries(object(value, place));
  if (!entries.every(([name]) => isEnvName(name))) throw new Malformed(`${place} has an invalid name`);
  return Object.fromEntries(entries.map(([name, entry]) => [name, text(entry, `a value of ${place}`)]));
}
