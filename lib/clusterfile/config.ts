import type { ConfigSpec } from "../contracts/generated/slipway/v1/clusterfile.js";
import { findIgnoringCase, nearMiss, show, suggest } from "../messages.js";
import { appFolder, containedPath, isAppName } from "../names.js";
import { openDocument } from "./documents.js";
import type { Field } from "./field.js";
import { readUnits } from "./host-config/files.js";
import { checkRole } from "./hosts.js";
import { renderYaml } from "./yaml/render.js";

const processSteps = ["value", "toJson", "toBase64", "toSecret"];

export function readConfig(document: Field, clusterEnv: Record<string, string>): ConfigSpec | undefined {
  const fields = openDocument(document).spec.section([
    "path",
    "data",
    "strategy",
    "process",
    "appName",
    "roles",
    "restart",
  ]);
  const app = readAppName(fields.appName);
  const process = readProcess(fields.process);
  const change = readFileChange(fields, app && appFolder(app));
  if (!change) return undefined;
  if (!change.path.endsWith(".tmpl")) warnOfTemplate(fields.data, change.data, clusterEnv);
  const restart = fields.restart.given ? { names: readUnits(fields.restart) } : undefined;
  return { ...change, process, roles: readConfigRoles(fields.roles, change.path), restart };
}

function readConfigRoles(field: Field, path: string): string[] {
  const roles = readBarList(field).flatMap((role) => checkRole(role, field) ?? []);
  if (field.given && roles.length === 0) field.missing("name a role, such as master, or remove the field");
  if (roles.length > 0 && /^((application|manifests|charts|plugins)\/|etc\/kubeadm\.yml)/.test(path)) {
    const next = "remove it; for the kubelet's settings of some hosts, use their hostConfig";
    field.error("INVALID_ROLE", `cannot limit ${show(path)}, which is read once for the whole cluster`, next);
  }
  return [...new Set(roles)].sort();
}

/** The result's path is relative to the rootfs. `folder` is empty for the rootfs itself. */
export function readFileChange(
  fields: Record<"path" | "data" | "strategy", Field>,
  folder: string,
): ConfigSpec | undefined {
  const where = folder || "the image's rootfs";
  const text = fields.path.requiredText(`name a file relative to ${where}`);
  const path = containedPath(text);
  if (text && !path) {
    fields.path.error(
      "INVALID_PATH",
      `${show(text)} is not a file inside ${where}`,
      "write a relative path such as etc/values.yaml, which does not climb out with `..`",
    );
  }
  if (!fields.data.given) fields.data.missing("give the content after `data: |`");
  // sealer's own examples leave out the `|`.
  const { node } = fields.data;
  const data = node && node.kind !== "scalar" ? renderYaml(node) : fields.data.text();
  const merge = readStrategy(fields.strategy);
  return path
    ? { path: folder ? `${folder}/${path}` : path, data, merge, process: [], roles: [], restart: undefined }
    : undefined;
}

export function readAppName(field: Field): string {
  const name = field.text();
  if (!name || isAppName(name)) return name;
  field.error(
    "INVALID_APP_NAME",
    `${show(name)} is not an app name`,
    "write one name, as `slipway image inspect` shows it",
  );
  return "";
}

/** Only a file of sealer 0.8 is rendered. Other braces, such as Helm's, are just text. */
export function warnOfTemplate(field: Field, text: string, clusterEnv: Record<string, string>): void {
  for (const [, name = ""] of text.matchAll(/\{\{-? *\.(\w+)/g)) {
    if (!Object.hasOwn(clusterEnv, name)) continue;
    field.warn(
      "NOT_RENDERED",
      `holds {{ .${name} }}, which stays as typed: a Clusterfile of this generation is not a template`,
      "write the value itself, or put the text in a Config whose path ends in .tmpl",
    );
    return;
  }
}

function readStrategy(field: Field): boolean {
  const text = field.text();
  const strategy = findIgnoringCase(text || "overwrite", ["merge", "overwrite"]);
  if (strategy) return strategy === "merge";
  const next = "write merge or overwrite";
  // sealer overwrites the file for any other word, so a mistyped `merge` would lose the rest of the file.
  if (nearMiss(text, ["merge"])) field.error("INVALID_STRATEGY", `${show(text)} is unknown`, next);
  else field.warn("INVALID_STRATEGY", `${show(text)} is unknown, so the file is overwritten`, next);
  return false;
}

export function readProcess(field: Field): string[] {
  return readBarList(field).flatMap((word) => {
    const step = findIgnoringCase(word, processSteps);
    if (!step)
      field.warn(
        "UNKNOWN_PROCESS",
        `has the unknown step ${show(word)}, which is skipped`,
        suggest(word, processSteps),
      );
    return step ?? [];
  });
}

/** Reads words that are separated by `|`. */
export function readBarList(field: Field): string[] {
  const words = field.list().flatMap((item) => item.text().split("|"));
  return words.map((word) => word.trim()).filter(Boolean);
}
