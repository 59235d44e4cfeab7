import { Document, type Node, Pair, Scalar, YAMLMap, YAMLSeq } from "yaml";
import { booleanOf, isNull, type YamlNode, type YamlScalar } from "./tree.js";

/** Bare scalars stay bare and quoted ones quoted, so each keeps its meaning under any version of YAML. */
export function renderYaml(node: YamlNode): string {
  const document = new Document(undefined, { schema: "failsafe" });
  document.contents = toLibraryNode(node);
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}

function toLibraryNode(node: YamlNode): Node {
  if (node.kind === "list") return Object.assign(new YAMLSeq(), { items: node.items.map(toLibraryNode) });
  if (node.kind === "map") {
    const items = [...node.entries.values()].map(
      ({ key, value }) => new Pair(toLibraryNode(key), toLibraryNode(value)),
    );
    return Object.assign(new YAMLMap(), { items });
  }
  const scalar = new Scalar(isNull(node) ? "null" : node.text);
  if (/^\S[^\r]*\n$/.test(node.text)) scalar.type = "BLOCK_LITERAL";
  else scalar.type = node.plain && !node.text.includes("\n") ? "PLAIN" : "QUOTE_DOUBLE";
  return scalar;
}

/** Renders compact JSON, with scalars typed by YAML 1.1. Scalars below any of `textKeys` stay strings. */
export function renderJson(node: YamlNode, textKeys: ReadonlySet<string> = new Set()): string {
  const render = (current: YamlNode, asText: boolean): string => {
    if (current.kind === "scalar") return renderScalar(current, asText);
    if (current.kind === "list") return `[${current.items.map((item) => render(item, asText)).join(",")}]`;
    const pairs = [...current.entries].map(
      ([key, { value }]) => `${JSON.stringify(key)}:${render(value, asText || textKeys.has(key))}`,
    );
    return `{${pairs.join(",")}}`;
  };
  return render(node, false);
}

function renderScalar(scalar: YamlScalar, asText: boolean): string {
  if (isNull(scalar)) return "null";
  const typed = scalar.plain && !asText ? (booleanOf(scalar.text) ?? numberOf(scalar.text)) : undefined;
  return typed === undefined ? JSON.stringify(scalar.text) : String(typed);
}

/** Reads a number as Kubernetes does: a leading zero means octal, while dates and `12:30` are strings. */
function numberOf(text: string): bigint | number | undefined {
  if (text.length > 100 || !/^[-+.\d]/.test(text)) return undefined;
  const digits = text.replaceAll("_", "");
  const [, sign, whole] = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i.exec(digits) ?? [];
  if (whole) return BigInt(whole.replace(/^0(?=\d)/, "0o")) * (sign === "-" ? -1n : 1n);
  const fraction = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i.test(digits) ? Number(digits) : Number.NaN;
  return Number.isFinite(fraction) ? fraction : undefined;
}
