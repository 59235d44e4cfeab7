import type { ApplicationSpec, AppSelection, AppSettings } from "../contracts/generated/slipway/v1/clusterfile.js";
import { appFolder } from "../names.js";
import { readAppName, readFileChange } from "./config.js";
import { openDocument } from "./documents.js";
import { readEnv } from "./env.js";
import type { Field } from "./field.js";

/** What the Cluster document says about launching, which overrides the Application. */
export type LaunchOverrides = Pick<ApplicationSpec, "commands" | "launch">;

export function readLaunchOverrides(cmd: Field, appNames: Field): LaunchOverrides {
  const isEmpty = appNames.node?.kind === "list" && appNames.node.items.length === 0;
  if (isEmpty)
    appNames.warn("NO_EFFECT", "is empty, which counts as not given", 'write [""] to launch no app, or remove it');
  return { commands: readCommands(cmd), launch: isEmpty ? undefined : readSelection(appNames) };
}

export function readApplication(document: Field | undefined, overrides: LaunchOverrides): ApplicationSpec {
  if (!document) return { ...overrides, apps: [] };
  const { cmds, launchApps, configs } = openDocument(document).spec.section(["cmds", "launchApps", "configs"]);
  const [commands, launch] = [readCommands(cmds), readSelection(launchApps)];
  const overridesCommands = overrides.commands.length > 0;
  if (overridesCommands && commands.length > 0)
    cmds.warn("NO_EFFECT", "is overridden by the Cluster's spec.cmd", "keep one of them");
  if (overrides.launch && launch)
    launchApps.warn("NO_EFFECT", "is overridden by the Cluster's spec.appNames", "keep one of them");
  return {
    commands: overridesCommands ? overrides.commands : commands,
    launch: overrides.launch ?? launch,
    apps: readApps(configs),
  };
}

/** Reads the fields of an Application's spec where an entry of spec.apps has them. Undefined if it has none. */
export function readInlineApplication(
  fields: Record<"cmds" | "launchApps" | "configs", Field>,
): ApplicationSpec | undefined {
  const { cmds, launchApps, configs } = fields;
  if (![cmds, launchApps, configs].some(({ given }) => given)) return undefined;
  return { commands: readCommands(cmds), launch: readSelection(launchApps), apps: readApps(configs) };
}

function readCommands(field: Field): string[] {
  return field
    .list()
    .map((item) => item.text())
    .filter((command) => command.trim() !== "");
}

function readSelection(field: Field): AppSelection | undefined {
  if (!field.given) return undefined;
  return { names: [...new Set(field.list().map(readAppName).filter(Boolean))] };
}

function readApps(field: Field): AppSettings[] {
  const apps = new Map<string, AppSettings>();
  for (const item of field.list()) {
    const entry = item.section(["name", "env", "launch", "files"]);
    const name = entry.name.requiredText("name the app that these settings are for") && readAppName(entry.name);
    const { cmds } = entry.launch.section(["cmds"]);
    const commands = readCommands(cmds);
    if (entry.launch.given && commands.length === 0) cmds.missing("list the commands, or remove `launch`");
    const files = entry.files
      .list()
      .flatMap((file) => readFileChange(file.section(["path", "data", "strategy"]), appFolder(name || "<name>")) ?? []);
    const env = readEnv(entry.env);
    if (apps.has(name)) entry.name.error("DUPLICATE_APP", `repeats ${name}`, "keep one entry for each app");
    else if (name) apps.set(name, { name, env, commands, files });
  }
  return [...apps.values()];
}
