import type { ClusterSpec, DeclaredSecret, Surroundings } from "../contracts/generated/slipway/v1/clusterfile.js";
import { Field } from "./field.js";
import { maxExpandedWeight } from "./limits.js";
import type { LocalSource } from "./local-source.js";
import type { Report } from "./report.js";
import { mapScalars, scalarNode, type YamlNode } from "./yaml/tree.js";

/** The groups capture the secret's name and the filter. */
export const PLACEHOLDER: RegExp = /\(\((\w+)(?: \| (json|indent \d{1,2}))?\)\)/g;
const SURROUNDING_CHARACTERS = 32;
const USES_KEPT = 100;

export const placeholder = (name: string, filter = ""): string => `((${name}${filter && ` | ${filter}`}))`;

/** Returns the value as it must be written inside double quotes (`json`), or inside an indented block (`indent N`). */
export function filtered(value: string, filter = ""): string {
  if (filter === "json") return JSON.stringify(value).slice(1, -1);
  return value.replace(/\n(?=[^\n])/g, `\n${" ".repeat(Number(filter.replace("indent ", "")))}`);
}

/** Returns the text around a span, up to a space or a quote, since those change when the YAML is written out again. */
function surroundingsOf(text: string, start: number, end: number): Surroundings {
  const [before = ""] = /[\w=:./@-]*$/.exec(text.slice(Math.max(0, start - SURROUNDING_CHARACTERS), start)) ?? [];
  const [after = ""] = /^[\w=:./@-]*/.exec(text.slice(end, end + SURROUNDING_CHARACTERS)) ?? [];
  return { before, after };
}

/**
 * Fills in the variables that spec.secrets lists. It works on parsed YAML, so no value can change the file's structure.
 */
export function fillPlaceholders(
  documents: YamlNode[],
  report: Report,
  local: LocalSource | undefined,
): { documents: YamlNode[]; secrets: DeclaredSecret[] } {
  const items = documents
    .map((document) => new Field(report, "", document, document.line))
    .filter((document) => /^cluster$/i.test(document.peek("kind").scalar ?? ""))
    .flatMap((cluster) => cluster.peek("spec").peek("secrets").list());
  const listed = new Map(items.map((item) => [item.text(), item]));
  if (listed.size === 0 || !local) return { documents, secrets: [] };
  const used = new Map<string, DeclaredSecret>();
  let weightLeft = maxExpandedWeight;
  const secretNamed = (name: string): DeclaredSecret | undefined => {
    const item = listed.get(name);
    if (!item || weightLeft < 0) return undefined;
    const secret = used.get(name) ?? { name, value: local.env(name) ?? "", uses: [] };
    if (!secret.value && !used.has(name))
      item.error("SECRET_UNREADABLE", `names ${name}, which is unset or empty`, "export it");
    used.set(name, secret);
    weightLeft -= secret.value.length;
    if (weightLeft < 0) item.error("YAML_TOO_LARGE", "makes the file too large", "use it less often");
    return secret.value ? secret : undefined;
  };
  const fill = (written: string): string => {
    const places: { secret: DeclaredSecret; start: number; end: number }[] = [];
    let growth = 0;
    const text = written.replace(PLACEHOLDER, (match: string, name: string, filter: string, offset: number) => {
      const secret = secretNamed(name);
      if (!secret) return match;
      const value = filtered(secret.value, filter);
      weightLeft -= value.length - secret.value.length;
      places.push({ secret, start: offset + growth, end: offset + growth + value.length });
      growth += value.length - match.length;
      return value;
    });
    for (const { secret, start, end } of places) {
      const use = surroundingsOf(text, start, end);
      if (secret.uses.some(({ before, after }) => before === use.before && after === use.after)) continue;
      // Beyond the limit, the value is recognised wherever it stands as a word.
      secret.uses[Math.min(secret.uses.length, USES_KEPT)] =
        secret.uses.length < USES_KEPT ? use : { before: "", after: "" };
    }
    return text;
  };
  const filled = documents.map((document) =>
    mapScalars(document, (scalar) => {
      const text = fill(scalar.text);
      return text === scalar.text ? scalar : scalarNode(text, false, scalar.line);
    }),
  );
  const secrets = [...used.values()].filter(({ value }) => value).sort((a, b) => (a.name < b.name ? -1 : 1));
  report.declaredSecrets = secrets.map(({ value }) => value);
  return { documents: filled, secrets };
}

/** Keeps the secrets declared that occur in `carried`, the part that a spec takes over from an earlier one. */
export function withSecretsOf(spec: ClusterSpec, earlier: Pick<ClusterSpec, "secrets">, carried: unknown): ClusterSpec {
  const text = JSON.stringify(carried);
  const secrets = [...spec.secrets];
  for (const secret of earlier.secrets) {
    if (secrets.some(({ value }) => value === secret.value) || !text.includes(filtered(secret.value, "json"))) continue;
    let { name } = secret;
    while (secrets.some((each) => each.name === name)) name += "_EARLIER";
    secrets.push({ ...secret, name });
  }
  return { ...spec, secrets };
}
