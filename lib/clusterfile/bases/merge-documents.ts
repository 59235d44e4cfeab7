import { atMostOne } from "../documents.js";
import { Field } from "../field.js";
import { kubeadmKinds } from "../kubeadm.js";
import { Report } from "../report.js";
import { isNull, listNode, mapNode, scalarNode, type YamlEntry, type YamlMap, type YamlNode } from "../yaml/tree.js";

type Merge = (base: YamlNode, own: YamlNode) => YamlNode;

/** A Clusterfile has at most one document of each of these kinds, so a base's and a file's own become one. */
const SINGLE_KINDS: string[] = ["Cluster", "Application", ...kubeadmKinds];

export const KINDS: string[] = [...SINGLE_KINDS, "Config", "Plugin"];

const textAt = (node: YamlNode, ...path: string[]): string =>
  path.reduce((field, name) => field.peek(name), new Field(new Report(""), "", node, 0)).scalar ?? "";

/** Returns a document's kind, in lower case. */
export const kindOf = (document: YamlNode): string => textAt(document, "kind").toLowerCase();

/** A key with nothing after it is what remains when its lines are commented out, so only a written null removes. */
const isBlank = (node: YamlNode): boolean => node.kind === "scalar" && node.plain && node.text === "";

/**
 * Merges maps key by key, and lets any other value replace the base's. `special` has other rules for some keys, by
 * their names in lower case. Every node keeps its line, so a problem is reported in the file that gave the value.
 */
function mergeNodes(base: YamlNode, own: YamlNode, special: ReadonlyMap<string, Merge> = new Map()): YamlNode {
  if (base.kind !== "map" || own.kind !== "map") return own;
  const entries = new Map<string, YamlEntry>(base.entries);
  for (const [name, entry] of own.entries) {
    const inherited = base.entries.get(name)?.value;
    const merge = special.get(name.toLowerCase()) ?? mergeNodes;
    if (!inherited || isNull(inherited)) entries.set(name, entry);
    else if (!isNull(entry.value)) entries.set(name, { key: entry.key, value: merge(inherited, entry.value) });
    else if (!isBlank(entry.value)) entries.delete(name);
  }
  return mapNode([...entries.values()], own.line);
}

const itemsOf = (node: YamlNode): YamlNode[] => (node.kind === "list" ? node.items : [node]);

const addUp: Merge = (base, own) => listNode([...itemsOf(base), ...itemsOf(own)], own.line);

/** An env is a map or a list of KEY=VALUE. An entry that is malformed stays as it is, for the env's reader to report. */
function envItemsOf(node: YamlNode): { name: string; item: YamlNode | undefined }[] {
  if (node.kind !== "map")
    return itemsOf(node).map((item) => ({ name: /^([^=]+)=/.exec(textAt(item))?.[1] ?? "", item }));
  return [...node.entries].map(([name, { key, value }]) => {
    if (value.kind !== "scalar") return { name, item: value };
    const isRemoved = isNull(value) && !isBlank(value);
    return { name, item: isRemoved ? undefined : scalarNode(`${name}=${value.text}`, false, key.line) };
  });
}

const mergeEnv: Merge = (base, own) => {
  // Lines that lack their dashes are one text, which the env's reader refuses only while it is not in a list.
  const folded = [base, own].find((node) => /\s/.test(textAt(node)));
  if (folded) return folded;
  const added = envItemsOf(own);
  const names = new Set(added.map(({ name }) => name));
  const kept = envItemsOf(base).filter(({ name }) => !name || !names.has(name));
  return listNode(
    [...kept, ...added].flatMap(({ item }) => item ?? []),
    own.line,
  );
};

const SPEC_RULES = new Map<string, Merge>([
  ["env", mergeEnv],
  // A secret that a base declares must stay hidden, whatever the file declares itself.
  ["secrets", addUp],
]);
const CLUSTER_RULES = new Map<string, Merge>([["spec", (base, own) => mergeNodes(base, own, SPEC_RULES)]]);

/** A base's name only labels that file. A cluster that forgot its own name must not take it. */
const withoutMetadata = ({ entries, line }: YamlMap): YamlMap =>
  mapNode(
    [...entries.values()].filter(({ key }) => key.text.toLowerCase() !== "metadata"),
    line,
  );

function mergeSingle(kind: string, base: YamlNode, own: YamlNode): YamlNode {
  return kind === "Cluster" && base.kind === "map"
    ? mergeNodes(withoutMetadata(base), own, CLUSTER_RULES)
    : mergeNodes(base, own);
}

const pluginNameOf = (document: YamlNode): string =>
  kindOf(document) === "plugin" ? textAt(document, "metadata", "name") : "";

/** Merges the documents of several files, each over those before it. Configs and plugins add up, in that order. */
export function mergeDocuments(layers: YamlNode[][], report: Report): YamlNode[] {
  const singles = SINGLE_KINDS.flatMap((kind) => {
    const [first, ...later] = layers.flatMap((documents) => {
      const ofKind = documents.filter((document) => kindOf(document) === kind.toLowerCase());
      const fields = ofKind.map((document) => new Field(report, "", document, document.line));
      return atMostOne(fields, kind)?.node ?? [];
    });
    return first ? later.reduce((base, own) => mergeSingle(kind, base, own), first) : [];
  });
  const isSingle = (document: YamlNode): boolean =>
    SINGLE_KINDS.some((kind) => kind.toLowerCase() === kindOf(document));
  const others = layers.reduce((inherited, documents) => {
    const replaced = new Set(documents.map(pluginNameOf).filter(Boolean));
    return [...inherited.filter((document) => !replaced.has(pluginNameOf(document))), ...documents];
  });
  return [...singles, ...others.filter((document) => !isSingle(document))];
}
