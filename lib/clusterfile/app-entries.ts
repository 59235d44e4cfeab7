import { DELETABLE } from "../cluster/apps.js";
import type { AppEntry } from "../contracts/types.js";
import { parseDuration } from "../duration.js";
import { parseReference, repositoryOf } from "../images/reference.js";
import { findIgnoringCase, show, suggest } from "../messages.js";
import { isNamespaceName } from "../names.js";
import { isSecret } from "../secrets/likely-secrets.js";
import { SHORTEST_DISTINCTIVE } from "../secrets/scrub.js";
import { readInlineApplication } from "./application.js";
import { readAppName, readFileChange, readProcess } from "./config.js";
import { builtInEnvNames, readEnv } from "./env.js";
import type { Field } from "./field.js";
import { renderJson } from "./yaml/render.js";

const FOR_APP_IMAGES = ["launchApps", "cmds", "configs", "files"] as const;
const FIELDS = ["image", "name", "namespace", "values", "env", "delete", "timeout", ...FOR_APP_IMAGES] as const;

/** Each entry costs a recipe, and so a bounded share of one request. */
const MOST_ENTRIES = 100;
const LONGEST_TIMEOUT_SECONDS = 86_400;
/** The cluster keeps an app's settings and its list of objects in one Secret, which holds 1 MiB. */
export const LARGEST_SETTINGS_BYTES = 500_000;

export const NAMESPACE_ADVICE = "use at most 63 small letters, digits and `-`, starting and ending with no `-`";

/** What stays the same while an entry's image moves from version to version. */
export const entryName = ({ image, name }: Pick<AppEntry, "image" | "name">): string =>
  image ? repositoryOf(image) : name;

/** Reads spec.apps. */
export function readAppEntries(field: Field): AppEntry[] {
  const items = field.list();
  if (items.length > MOST_ENTRIES) {
    field.error("INVALID_APP_ENTRY", `has more than ${MOST_ENTRIES} entries`, "put several apps into one image");
    return [];
  }
  const entries = new Map<string, AppEntry>();
  for (const item of items) {
    const entry = readEntry(item);
    if (!entry) continue;
    const key = `${entry.image ? "the image" : "the app"} ${entryName(entry)}`;
    if (entries.has(key)) item.error("DUPLICATE_APP", `repeats ${key}`, "keep one entry for it");
    else entries.set(key, entry);
  }
  return [...entries.values()];
}

function readEntry(item: Field): AppEntry | undefined {
  // A mistyped `values` or `namespace` would launch the app with other settings than were meant.
  const fields = item.section(FIELDS, { strict: true });
  if (item.given && item.node?.kind !== "map") return undefined;
  if (fields.image.given === fields.name.given) {
    const next =
      "give `image` for an app image, or `name` for an app of the cluster image; `launchApps` chooses among an app image's apps";
    item.error("INVALID_APP_ENTRY", "needs either image or name", next);
  }
  const entry: AppEntry = {
    image: fields.image.given ? readImage(fields.image) : "",
    name: fields.name.given
      ? fields.name.requiredText("name an app of the cluster image") && readAppName(fields.name)
      : "",
    namespace: readNamespace(fields.namespace),
    values: readValues(fields.values),
    env: readEnv(fields.env, builtInEnvNames),
    delete: readDeletable(fields.delete),
    timeoutSeconds: readTimeout(fields.timeout),
    application: readInlineApplication(fields),
    files: fields.files.list().flatMap((file) => {
      const change = file.section(["path", "data", "strategy", "process"]);
      const config = readFileChange(change, "");
      return config ? { ...config, process: readProcess(change.process) } : [];
    }),
  };
  if (entry.name) checkForClusterImage(entry, fields);
  if (Buffer.byteLength(JSON.stringify(entry)) > LARGEST_SETTINGS_BYTES)
    item.error("INVALID_APP_ENTRY", "is too large for the cluster to remember", "move large files into the image");
  return entry.image || entry.name ? entry : undefined;
}

function checkForClusterImage({ env }: AppEntry, fields: Record<(typeof FIELDS)[number], Field>): void {
  for (const field of FOR_APP_IMAGES.map((name) => fields[name]).filter(({ given }) => given))
    field.error("INVALID_APP_ENTRY", "is only for an entry with an image", "use an Application document or a Config");
  const declared = fields.env.report.declaredSecrets;
  const holds = (value: string, secret: string): boolean =>
    secret.length < SHORTEST_DISTINCTIVE ? value === secret : value.includes(secret);
  for (const [name, value] of Object.entries(env)) {
    if (!isSecret(name, value) && !declared.some((secret) => holds(value, secret))) continue;
    fields.env.error(
      "INVALID_APP_ENTRY",
      `has a secret in ${show(name)}, and the templates of the cluster image are rendered on every host`,
      "give it in `values`, or put the app into an app image: neither reaches a worker's disk",
    );
  }
}

function readImage(field: Field): string {
  const image = field.requiredText("name an app image; `slipway image ls` lists the available ones");
  if (!image || parseReference(image)) return image;
  // The text is not quoted, since it may hold a login.
  field.error("INVALID_IMAGE_NAME", "is not an image name", "write one such as shop:v1, without a login");
  return "";
}

function readNamespace(field: Field): string {
  const name = field.text();
  if (!name || isNamespaceName(name)) return name;
  field.error("INVALID_NAMESPACE", `${show(name)} is not a namespace's name`, NAMESPACE_ADVICE);
  return "";
}

/** Returns a map as JSON, and the empty text for an empty or absent one. */
export function readValues(field: Field): string {
  // Parsing the JSON once more gives each number the spelling that it has after an export.
  return field.entries().length > 0 && field.node ? JSON.stringify(JSON.parse(renderJson(field.node))) : "";
}

function readDeletable(field: Field): string[] {
  const words = field.list().flatMap((item) => {
    const word = findIgnoringCase(item.text(), DELETABLE);
    if (!word)
      item.error("INVALID_APP_ENTRY", `is not one of ${DELETABLE.join(", ")}`, suggest(item.scalar ?? "", DELETABLE));
    return word ?? [];
  });
  return [...new Set(words)].sort();
}

function readTimeout(field: Field): number {
  const next = "write a time such as 90s or 15m, of at most a day";
  const text = field.text(next);
  const seconds = parseDuration(text) ?? 0;
  if (seconds > 0 && seconds <= LONGEST_TIMEOUT_SECONDS) return seconds;
  if (text) field.error("INVALID_APP_ENTRY", `${show(text)} is not a timeout`, next);
  return 0;
}
