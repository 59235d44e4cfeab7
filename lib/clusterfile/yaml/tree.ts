interface Placed {
  line: number;
  /** Roughly how many bytes the node takes with every alias expanded. */
  weight: number;
  /** The levels of nesting below the node, following aliases. */
  height: number;
}

/** A scalar holds what was typed. The field that reads it decides whether `0123` is a string or a number. */
export interface YamlScalar extends Placed {
  kind: "scalar";
  text: string;
  /** The scalar has no quotes, so it may stand for a number, a boolean or null. */
  plain: boolean;
}

export interface YamlList extends Placed {
  kind: "list";
  items: YamlNode[];
}

export interface YamlEntry {
  key: YamlScalar;
  value: YamlNode;
}

export interface YamlMap extends Placed {
  kind: "map";
  entries: Map<string, YamlEntry>;
}

/** YAML with its aliases and merge keys resolved. Nodes are shared, so never change one. */
export type YamlNode = YamlScalar | YamlList | YamlMap;

const nodeWeight = 16;

export function scalarNode(text: string, plain = false, line = 0): YamlScalar {
  return { kind: "scalar", text, plain, line, weight: nodeWeight + text.length, height: 0 };
}

export function listNode(items: YamlNode[], line = 0): YamlList {
  return { kind: "list", items, line, ...measure(items) };
}

/** Of entries with the same key, the last wins. */
export function mapNode(list: YamlEntry[], line = 0): YamlMap {
  const entries = new Map(list.map((entry) => [entry.key.text, entry]));
  return { kind: "map", entries, line, ...measure(list.flatMap(({ key, value }) => [key, value])) };
}

function measure(children: YamlNode[]): Omit<Placed, "line"> {
  return {
    weight: children.reduce((sum, child) => sum + child.weight, nodeWeight),
    height: children.reduce((most, child) => Math.max(most, child.height + 1), 0),
  };
}

export function isNull(node: YamlNode): boolean {
  return node.kind === "scalar" && node.plain && /^(|~|null|Null|NULL)$/.test(node.text);
}

/** Reads a boolean by the rules of YAML 1.1, which Kubernetes and sealer follow. */
export function booleanOf(text: string): boolean | undefined {
  if (/^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/.test(text)) return true;
  if (/^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/.test(text)) return false;
  return undefined;
}

export function mapScalars(node: YamlNode, change: (scalar: YamlScalar) => YamlScalar): YamlNode {
  if (node.kind === "scalar") return change(node);
  if (node.kind === "list")
    return listNode(
      node.items.map((item) => mapScalars(item, change)),
      node.line,
    );
  const entries = [...node.entries.values()];
  return mapNode(
    entries.map(({ key, value }) => ({ key: change(key), value: mapScalars(value, change) })),
    node.line,
  );
}
