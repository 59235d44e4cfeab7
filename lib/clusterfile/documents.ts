import { findIgnoringCase, nearMiss, show, suggest } from "../messages.js";
import { Field } from "./field.js";
import type { Report } from "./report.js";
import type { YamlNode } from "./yaml/tree.js";

/** Groups the documents of the given kinds, in file order, and reports the others. */
export function sortByKind<Kind extends string>(
  documents: YamlNode[],
  kinds: readonly Kind[],
  report: Report,
): (kind: Kind) => Field[] {
  const sorted = new Map(kinds.map((kind): [Kind, Field[]] => [kind, []]));
  for (const node of documents) {
    const document = new Field(report, "", node, node.line);
    if (node.kind !== "map") {
      document.error(
        "WRONG_TYPE",
        "is not a map with a `kind`",
        "check that this is the right file, and what follows each `---`",
      );
      continue;
    }
    const field = document.peek("kind");
    const text = field.text();
    const kind = findIgnoringCase(text, kinds);
    if (kind) sorted.get(kind)?.push(document);
    else if (text === "Infra")
      field.warn(
        "UNKNOWN_KIND",
        "Infra asks a provider for machines, and Slipway creates none",
        "list hosts that exist in the Cluster",
      );
    else if (text)
      field[nearMiss(text, kinds) ? "mistake" : "warn"](
        "UNKNOWN_KIND",
        `${show(text)} is unknown, so this document has no effect`,
        suggest(text, kinds),
      );
    else document.warn("UNKNOWN_KIND", "has no `kind`, so it has no effect", "add one, or remove the `---` above it");
  }
  return (kind) => sorted.get(kind) ?? [];
}

/** Returns the first document, and reports any others as duplicates. */
export function atMostOne(documents: Field[], kind: string): Field | undefined {
  const [first, ...others] = documents;
  for (const other of others) {
    other.error(
      "DUPLICATE_DOCUMENT",
      `is a second ${kind}; the first is on line ${other.report.placeOf(first?.line ?? 0).line}`,
      `keep one ${kind} in a file`,
    );
  }
  return first;
}

// Files that sealer saved have these metadata fields, which Slipway ignores.
const bookkeeping = [
  "namespace",
  "labels",
  "annotations",
  "creationTimestamp",
  "uid",
  "resourceVersion",
  "generation",
] as const;

/** Reads the fields that all of sealer's kinds share. `apiVersion` is ignored, because it is unreliable. */
export function openDocument(document: Field): { name: Field; spec: Field } {
  const { metadata, spec } = document.section(["apiVersion", "kind", "metadata", "spec", "status"]);
  return { name: metadata.section(["name", ...bookkeeping]).name, spec };
}
