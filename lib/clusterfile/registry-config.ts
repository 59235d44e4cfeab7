import type { RegistrySpec } from "../contracts/generated/slipway/v1/clusterfile.js";
import { Field } from "./field.js";
import { readLocalRegistry } from "./registry.js";
import { Report } from "./report.js";
import { readYaml } from "./yaml/read-yaml.js";
import { mapNode } from "./yaml/tree.js";

const SETTINGS: string[] = ["ip", "domain", "port", "username", "password"];

/**
 * sealer 0.8 took its registry's settings from a Config of etc/registry.yml. Undefined for any other Config, such as
 * one for the registry program's own file of that name.
 */
export function readRegistryConfig(document: Field): RegistrySpec | undefined {
  const [path, data] = [document.peek("spec").peek("path").node, document.peek("spec").peek("data")];
  if (path?.kind !== "scalar" || !/^(\.\/)?etc\/registry\.yml$/.test(path.text) || data.node?.kind !== "scalar") {
    return undefined;
  }
  if (["appName", "process"].some((name) => document.peek("spec").peek(name).given)) return undefined;
  const inner = new Report("");
  // Blank lines in front keep the lines in messages those of the file.
  const [settings] = readYaml("\n".repeat(data.line) + data.node.text, inner).documents;
  for (const problem of inner.problems) document.report.error(problem.line, problem);
  if (settings?.kind !== "map" || ![...settings.entries.keys()].some((key) => SETTINGS.includes(key))) return undefined;
  const registry = new Field(document.report, data.path, settings, data.line);
  if (registry.peek("ip").given) {
    registry.peek("ip").warn("NO_EFFECT", "has no effect: the registry runs on the masters", "remove it");
  }
  const others = mapNode([...settings.entries.values()].filter(({ key }) => key.text !== "ip"));
  return readLocalRegistry(new Field(document.report, data.path, others, data.line), undefined);
}
