import { Document, type Node, Pair, Scalar, YAMLMap, YAMLSeq } from "yaml";
import { isNull, type YamlNode } from "./tree.js";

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
