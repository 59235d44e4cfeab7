import type { Hook, HostSettings } from "../../contracts/generated/slipway/v1/clusterfile.js";
import type { Problem } from "../../contracts/generated/slipway/v1/problem.js";
import { findIgnoringCase, nearMiss, show } from "../../messages.js";
import { warnOfTemplate } from "../config.js";
import { openDocument, sortByKind } from "../documents.js";
import type { Field } from "../field.js";
import { Report } from "../report.js";
import { readYaml } from "../yaml/read-yaml.js";
import { clusterCheckHook, etcdHooks } from "./built-in-hooks.js";
import { HostSettingsReader, withHostSettings } from "./host-settings.js";
import { isHostPhase, readPhases } from "./phases.js";
import { noScope, type PluginContext, PluginHosts, readScope } from "./scope.js";

const types = ["SHELL", "HOSTNAME", "LABEL", "TAINT", "CLUSTERCHECK", "ETCD"] as const;

type Fields = Record<"type" | "action" | "scope" | "data" | "on", Field>;

export interface Plugins {
  hooks: Hook[];
  hostSettings: Record<string, HostSettings>;
}

/** Up to sealer 0.5, the plugin's name was its type. */
function readType(field: Field, name: string): (typeof types)[number] | undefined {
  const named = field.given ? undefined : findIgnoringCase(name, types);
  const text = named ?? field.requiredText("write `type: SHELL`");
  const type = findIgnoringCase(text, types);
  if (text && !type) {
    const meant = nearMiss(text, types);
    const next = meant
      ? `write ${meant} if that is what you meant`
      : "write `type: SHELL` with a script as its data; compiled plugins cannot be loaded";
    field.error("UNSUPPORTED_PLUGIN", `${show(text)} is not supported`, next);
  }
  return type;
}

/** Returns one hook for each phase in the plugin's action. */
function shellHooks(name: string, fields: Fields, hosts: PluginHosts): Hook[] {
  const script = fields.data.requiredText(
    "give the script after `data: |`",
    "write `data: |` and indent the script below it",
  );
  if (hosts.context) warnOfTemplate(fields.data, script, hosts.context.env);
  const phases = readPhases(fields.action);
  const scope = readScope(fields, phases, hosts);
  return phases.map(({ phase, isOlder }) => ({
    name,
    phase,
    script,
    ...(isHostPhase(phase) ? scope : noScope()),
    inFileOrder: isOlder,
  }));
}

function warnOfUnused(type: string, fields: Field[]): void {
  for (const field of fields.filter(({ given }) => given)) {
    field.warn("NO_EFFECT", `has no effect on a plugin of type ${type}`, "remove it");
  }
}

export function readPlugins(documents: Field[], report: Report, context?: PluginContext): Plugins {
  const hosts = new PluginHosts(report, context);
  const reader = new HostSettingsReader(hosts);
  const hooks = documents.flatMap((document): Hook[] => {
    const { name: nameField, spec } = openDocument(document);
    const fields = spec.section(["type", "action", "scope", "data", "on"]);
    const name = nameField.text() || "unnamed";
    if (/\p{Cc}/u.test(name)) nameField.error("INVALID_PLUGIN_NAME", "holds a control character", "remove it");
    const type = readType(fields.type, name);
    if (!type) return [];
    if (type === "SHELL") return shellHooks(name, fields, hosts);
    warnOfUnused(type, type === "ETCD" ? [fields.scope] : [fields.scope, fields.on]);
    if (type === "ETCD") return etcdHooks(name, fields);
    if (type === "CLUSTERCHECK") return [clusterCheckHook(name)];
    reader.read(type, fields.data);
    return [];
  });
  const labelled = context?.hosts.map((host) => withHostSettings(host, reader.settings)) ?? [];
  for (const check of hosts.finalChecks) check(labelled);
  return { hooks, hostSettings: reader.settings };
}

/** Parses a file of an image's `plugins` folder. */
export function parsePlugins(fileName: string, text: string): Plugins & { problems: Problem[]; warnings: Problem[] } {
  const report = new Report(fileName);
  const documentsOf = sortByKind(readYaml(text, report).documents, ["Plugin"], report);
  return { ...readPlugins(documentsOf("Plugin"), report), problems: report.problems, warnings: report.warnings };
}
