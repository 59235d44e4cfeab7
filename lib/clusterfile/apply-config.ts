import type { ConfigSpec } from "../contracts/types.js";
import { type Findings, inImage } from "./report.js";
import { readYaml } from "./yaml/read-yaml.js";
import { renderJson, renderYaml } from "./yaml/render.js";
import { mapNode, scalarNode, type YamlMap, type YamlNode } from "./yaml/tree.js";

export const needsOriginal = ({ merge, process }: ConfigSpec): boolean => merge || process.includes("toSecret");

/** Returns a file's text after one Config or one entry of an app's `files`, or undefined after reporting a problem. */
export function applyConfig(config: ConfigSpec, original: string | undefined, findings: Findings): string | undefined {
  const { path } = config;
  const data = processData(config, findings);
  if (data === undefined) return undefined;
  const toSecret = config.process.includes("toSecret");
  if (toSecret && original === undefined) {
    findings.warn({
      code: "NO_EFFECT",
      file: dataOf(config),
      message: "toSecret has no effect, since the image has no such file; the data is written as it is",
      next: "give the path of a Secret manifest in the image",
    });
  }
  if (!needsOriginal(config) || original === undefined) return data;
  const changes = readOneMap(data, config, findings);
  const documents = readMaps(original, inImage(path), findings);
  if (!changes || !documents) return undefined;
  const changed = toSecret
    ? fillSecrets(documents, changes, path, findings)
    : (documents.length > 0 ? documents : [mapNode([])]).map((document) => merge(document, changes));
  return changed.map((document) => renderFor(path, document)).join("---\n");
}

/** Lines in problems count from the start of `data`. */
const dataOf = ({ path }: ConfigSpec): string => `data for ${path}`;

const toBase64 = (text: string): string => Buffer.from(text).toString("base64");
const textOf = (node: YamlNode): string => (node.kind === "scalar" ? node.text : renderYaml(node));

/** The YAML parser reads JSON too, but a program that reads a .json file would not accept YAML. */
function renderFor(path: string, document: YamlNode): string {
  return path.endsWith(".json") ? `${renderJson(document)}\n` : renderYaml(document);
}

function mapValues(map: YamlMap, convert: (value: YamlNode) => string): YamlMap {
  return mapNode([...map.entries.values()].map(({ key, value }) => ({ key, value: scalarNode(convert(value)) })));
}

/** Returns undefined after reporting a problem. */
function processData(config: ConfigSpec, findings: Findings): string | undefined {
  let data: string | undefined = config.data;
  let eachValue = false;
  for (const step of config.process) {
    if (data === undefined) break;
    if (step === "value") eachValue = true;
    if (step !== "toJson" && step !== "toBase64") continue;
    if (eachValue) {
      const map = readOneMap(data, config, findings);
      data = map && renderYaml(mapValues(map, step === "toJson" ? renderJson : (value) => toBase64(textOf(value))));
    } else if (step === "toJson") {
      const node = readOne(data, config, findings);
      data = node && renderJson(node);
    } else data = toBase64(data);
  }
  return data;
}

function readOne(data: string, config: ConfigSpec, findings: Findings): YamlNode | undefined {
  return findings.read(dataOf(config), (report) => {
    const [first = mapNode([]), second] = readYaml(data, report).documents;
    const message = "merging and processing take one YAML document, and this is a second";
    if (second) report.error(second.line, { code: "INVALID_CONFIG_DATA", message, next: "write a Config for each" });
    return first;
  });
}

function readOneMap(data: string, config: ConfigSpec, findings: Findings): YamlMap | undefined {
  const node = readOne(data, config, findings);
  if (!node || node.kind === "map") return node;
  findings.error({
    code: "INVALID_CONFIG_DATA",
    file: dataOf(config),
    line: node.line,
    message: "merge, value and toSecret need a YAML map",
    next: "write `key: value` lines, or overwrite the file",
  });
  return undefined;
}

function readMaps(text: string, file: string, findings: Findings): YamlMap[] | undefined {
  return findings.read(file, (report) =>
    readYaml(text, report).documents.flatMap((document) => {
      if (document.kind === "map") return [document];
      const message = "this is not a YAML map, so nothing can be merged into it";
      report.error(document.line, { code: "INVALID_CONFIG_TARGET", message, next: "overwrite the file instead" });
      return [];
    }),
  );
}

/** Maps merge by key. Anything else, lists included, is replaced. */
function merge(lower: YamlNode | undefined, upper: YamlNode): YamlNode {
  if (lower?.kind !== "map" || upper.kind !== "map") return upper;
  const changed = [...upper.entries].map(([name, { key, value }]) => ({
    key,
    value: merge(lower.entries.get(name)?.value, value),
  }));
  return mapNode([...lower.entries.values(), ...changed]);
}

function fillSecrets(documents: YamlMap[], pairs: YamlMap, path: string, findings: Findings): YamlNode[] {
  const isSecret = ({ entries }: YamlMap): boolean => {
    const kind = entries.get("kind")?.value;
    return kind?.kind === "scalar" && kind.text === "Secret";
  };
  if (!documents.some(isSecret)) {
    findings.error({
      code: "INVALID_CONFIG_TARGET",
      file: inImage(path),
      message: "toSecret needs a manifest of kind Secret, and this file has none",
      next: "give the path of a Secret manifest, or remove toSecret",
    });
  }
  const data = mapValues(pairs, (value) => toBase64(textOf(value)));
  const change = mapNode([{ key: scalarNode("data", true), value: data }]);
  return documents.map((document) => (isSecret(document) ? merge(document, change) : document));
}
