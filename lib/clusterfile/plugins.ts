import type { Hook } from "../contracts/generated/slipway/v1/clusterfile.js";
import type { Problem } from "../contracts/generated/slipway/v1/problem.js";
import { readBarList, warnOfTemplate } from "./config.js";
import { openDocument, sortByKind } from "./documents.js";
import type { Field } from "./field.js";
import { checkRole } from "./hosts.js";
import { findIgnoringCase, nearMiss, suggest } from "./near-miss.js";
import { Report, show } from "./report.js";
import { readYaml } from "./yaml/read-yaml.js";

const hostPhases = ["pre-init-host", "post-init-host", "pre-clean-host", "post-clean-host", "upgrade-host"];
const clusterPhases = [
  "pre-install",
  "post-install",
  "pre-scaleup",
  "post-scaleup",
  "pre-uninstall",
  "post-uninstall",
  "upgrade",
  "rollback",
];
const phases = [...clusterPhases, ...hostPhases];

/** The phases of sealer 0.8, in lower case, with the nearest of today's. */
const olderPhases = new Map([
  ["originally", "pre-init-host"],
  ["preinit", "pre-init-host"],
  ["prejoin", "pre-init-host"],
  ["preinstall", "pre-install"],
  ["preguest", "post-init-host"],
  ["postinstall", "post-install"],
  ["postjoin", "post-scaleup"],
  ["preclean", "pre-clean-host"],
  ["postclean", "post-clean-host"],
]);

const olderTypes = new Map([
  ["HOSTNAME", "set the name in a SHELL plugin with action pre-init-host"],
  ["LABEL", "write the labels under spec.hosts[].labels in the Cluster"],
  ["TAINT", "write the taints under spec.hosts[].taints in the Cluster"],
  ["CLUSTERCHECK", "remove it, or wait for the pods in a SHELL plugin with action post-install"],
  ["ETCD", "take the snapshot in a SHELL plugin"],
]);

/** What is known of the cluster that a plugin is for. */
export interface PluginContext {
  roles: ReadonlySet<string>;
  env: Record<string, string>;
}

/** A file of an image's `plugins` folder. */
export function parsePlugins(
  fileName: string,
  text: string,
): { hooks: Hook[]; problems: Problem[]; warnings: Problem[] } {
  const report = new Report(fileName);
  const documentsOf = sortByKind(readYaml(text, report).documents, ["Plugin"], report);
  const hooks = documentsOf("Plugin").flatMap((document) => readPlugin(document));
  return { hooks, problems: report.problems, warnings: report.warnings };
}

/** One hook for each phase of its action. */
export function readPlugin(document: Field, context?: PluginContext): Hook[] {
  const { name: nameField, spec } = openDocument(document);
  const fields = spec.section(["type", "action", "scope", "data", "on"]);
  if (!isShell(fields.type)) return [];
  const name = nameField.text() || "unnamed";
  if (/\p{Cc}/u.test(name)) nameField.error("INVALID_PLUGIN_NAME", "holds a control character", "remove it");
  const script = fields.data.requiredText(
    "give the script after `data: |`",
    "write `data: |` and indent the script below it",
  );
  if (context) warnOfTemplate(fields.data, script, context.env);
  const chosen = readPhases(fields.action);
  if (fields.on.given) {
    fields.on.error(
      "UNSUPPORTED_PLUGIN",
      "is from sealer 0.8 and is not supported yet",
      "choose hosts by role, as in `scope: master|node`, with a host phase such as pre-init-host",
    );
    return [];
  }
  const roles = readScope(fields.scope, chosen, context);
  return chosen.map((phase) => ({ name, phase, roles: hostPhases.includes(phase) ? [...roles] : [], script }));
}

function isShell(field: Field): boolean {
  const type = field.requiredText("write `type: SHELL`");
  if (type.toUpperCase() === "SHELL") return true;
  const instead = olderTypes.get(type.toUpperCase());
  if (instead) field.error("UNSUPPORTED_PLUGIN", `${show(type)} is from sealer 0.8 and is not supported yet`, instead);
  else if (type)
    field.error(
      "UNSUPPORTED_PLUGIN",
      `${show(type)} is not supported`,
      "write `type: SHELL` with a script as its data; compiled plugins cannot be loaded",
    );
  return false;
}

function readPhases(field: Field): string[] {
  const words = readBarList(field);
  if (words.length === 0) field.missing(`say when it runs: ${phases.join(", ")}`);
  const known = words.flatMap((word) => {
    const phase = findIgnoringCase(word, phases);
    if (phase) return phase;
    const nearest = olderPhases.get(word.toLowerCase());
    if (nearest) {
      const where = hostPhases.includes(nearest) ? "with a scope such as master|node" : "which runs on one master";
      field.error(
        "UNSUPPORTED_PLUGIN",
        `has the phase ${word} of sealer 0.8, which is not supported yet`,
        `the nearest is ${nearest}, ${where}`,
      );
    } else {
      field.error("UNKNOWN_PHASE", `has the unknown phase ${show(word)}`, suggest(word, phases));
    }
    return [];
  });
  return [...new Set(known)];
}

function readScope(field: Field, chosen: string[], context: PluginContext | undefined): string[] {
  const words = readBarList(field);
  const roles = [...new Set(words.flatMap((word) => checkRole(word, field) ?? []))];
  const hostPhase = chosen.find((phase) => hostPhases.includes(phase));
  if (!hostPhase) {
    if (chosen.length > 0 && roles.some((role) => role !== "master")) {
      field.warn(
        "NO_EFFECT",
        `has no effect: ${chosen[0]} runs once, on one master`,
        "remove it, or use a host phase such as post-init-host",
      );
    }
    return roles;
  }
  if (words.length === 0)
    field.error(
      "MISSING_SCOPE",
      `is missing, so this ${hostPhase} hook would run on no host`,
      "name the roles, as in `scope: master|node`",
    );
  for (const role of roles) {
    if (!context || role === "master" || role === "node" || context.roles.has(role)) continue;
    const meant = nearMiss(role, ["master", "node", ...context.roles]);
    field.warn(
      "NO_EFFECT",
      `names the role ${role}, which no host has`,
      meant ? `write ${meant} if that is what you meant` : "give a host that role, or remove it",
    );
  }
  return roles;
}
