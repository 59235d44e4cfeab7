import type { Hook, HostSettings, Problem } from "../../contracts/types.js";
import { scriptSource } from "../../hosts/render-script.js";
import { findIgnoringCase, show, suggest } from "../../messages.js";
import { quote } from "../../shell.js";
import { warnOfTemplate } from "../config.js";
import { openDocument, sortByKind } from "../documents.js";
import type { Field } from "../field.js";
import { Report } from "../report.js";
import { readYaml } from "../yaml/read-yaml.js";
import { HostSettingsReader, withHostSettings } from "./host-settings.js";
import { isHostPhase, readPhases } from "./phases.js";
import { noScope, type PluginContext, PluginHosts, readScope } from "./scope.js";

/** These hooks run after the apps, unlike in sealer, because the pod network is an app and DNS waits for it. */
const AFTER_LAUNCH = "post-install-host";

const WAIT_FOR_PODS = `kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system wait pod \\
  --field-selector status.phase!=Succeeded --for condition=Ready --timeout 15m
`;

const saveSnapshot = (target: string): string => `set -euo pipefail
umask 077
${scriptSource("lib/hosts/scripts/save-snapshot.sh")}target=${quote(target)}
mkdir -p -- "$(dirname -- "$target")"
save_etcd_snapshot "$target"
`;

const SNAPSHOT_PHASES: Record<string, string> = {
  "post-init-host": AFTER_LAUNCH,
  "post-install-host": AFTER_LAUNCH,
  "post-scaleup-host": "post-scaleup",
  "pre-clean-host": "pre-uninstall",
};

function onOneMaster(name: string, phase: string, script: string): Hook {
  return { name, phase, script, ...noScope(), onFirstMaster: phase === AFTER_LAUNCH, inFileOrder: true };
}

function etcdHooks(name: string, { action, on }: Record<"action" | "on", Field>): Hook[] {
  const target = on.text();
  if (!target) {
    on.warn(
      "NO_EFFECT",
      "is missing, so no snapshot is taken",
      "give the path for it on the master, or use `slipway backup`",
    );
    return [];
  }
  if (!target.startsWith("/"))
    on.error("INVALID_PATH", "is not an absolute path", "write one such as /var/backups/etcd.db");
  return readPhases(action).flatMap(({ phase }) => {
    const moment = SNAPSHOT_PHASES[phase];
    if (moment) return onOneMaster(name, moment, saveSnapshot(target));
    action.error(
      "UNSUPPORTED_PLUGIN",
      "has a phase at which no snapshot can be taken",
      "write PostInstall, PostJoin or PreClean",
    );
    return [];
  });
}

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
    const next = suggest(
      text,
      types,
      "write `type: SHELL` with a script as its data; compiled plugins cannot be loaded",
    );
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
    for (const unused of type === "ETCD" ? [fields.scope] : [fields.scope, fields.on]) {
      if (unused.given) unused.warn("NO_EFFECT", `has no effect on a plugin of type ${type}`, "remove it");
    }
    if (type === "ETCD") return etcdHooks(name, fields);
    if (type === "CLUSTERCHECK") return [onOneMaster(name, AFTER_LAUNCH, WAIT_FOR_PODS)];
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
