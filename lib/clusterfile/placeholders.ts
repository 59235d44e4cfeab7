import { Field } from "./field.js";
import { maxExpandedWeight } from "./limits.js";
import type { LocalSource } from "./local-source.js";
import type { Report } from "./report.js";
import type { YamlNode } from "./yaml/tree.js";
import { mapScalars, scalarNode } from "./yaml/tree.js";

const PLACEHOLDER = /\(\((\w+)\)\)/g;

export const placeholder = (name: string): string => `((${name}))`;

/** Puts in the variables that spec.secrets lists, after the YAML is read, so that none can change the file's structure. */
export function fillPlaceholders(documents: YamlNode[], report: Report, local: LocalSource | undefined): YamlNode[] {
  const items = documents
    .map((document) => new Field(report, "", document, document.line))
    .filter((document) => /^cluster$/i.test(scalarText(document.peek("kind"))))
    .flatMap((cluster) => cluster.peek("spec").peek("secrets").list());
  const listed = new Map(items.map((item) => [item.text(), item]));
  if (listed.size === 0 || !local) return documents;
  const values = new Map<string, string>();
  let weightLeft = maxExpandedWeight;
  const fill = (written: string, name: string): string => {
    const item = listed.get(name);
    if (!item || weightLeft < 0) return written;
    const value = values.get(name) ?? local.env(name) ?? "";
    if (!value && !values.has(name))
      item.error("SECRET_UNREADABLE", `names ${name}, which is unset or empty`, "export it");
    values.set(name, value);
    weightLeft -= value.length;
    if (weightLeft < 0) item.error("YAML_TOO_LARGE", "makes the file too large", "use it less often");
    return value || written;
  };
  return documents.map((document) =>
    mapScalars(document, (scalar) => {
      const text = scalar.text.replace(PLACEHOLDER, fill);
      return text === scalar.text ? scalar : scalarNode(text, false, scalar.line);
    }),
  );
}

const scalarText = ({ node }: Field): string => (node?.kind === "scalar" ? node.text : "");
