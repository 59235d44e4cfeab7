import type { AppEntry, ClusterSpec, HostAccess, HostConfig, Login, Problem, Recipe } from "../contracts/types.js";
import { SlipwayError } from "../errors.js";
import { secretChartValues } from "./chart-values.js";
import { certainSecretsIn, isSecret, replaceLikelySecrets, secretEnvValues } from "./likely-secrets.js";
import { isWholeWord, occurrences, replaceSpans, type Span, TextFinder } from "./spans.js";

const MASK = "[hidden]";
const ELLIPSIS = "...";
/** No message quotes more characters of a value that it truncates. */
const LONGEST_QUOTE = 500;
/** A shorter text turns up inside other words by chance. */
export const SHORTEST_DISTINCTIVE = 6;
/** A shorter text turns up even as a word of its own, such as `1` or `us`. */
const SHORTEST_WORD = 4;
/** A shorter line of a secret is likely to be structure, such as `metadata:`. */
const SHORTEST_LINE = 12;

/** The values to hide in a text. */
export interface Secrets {
  /** The values that spec.secrets lists. Each is hidden wherever it occurs, however short it is. */
  declared: readonly string[];
  /** Passwords, and values with a secret's name. A short one is hidden only as a whole word, and a tiny one not at all. */
  inferred: readonly string[];
}

/**
 * Returns the base64 characters that depend on this text alone, for each of the three offsets at which it may start.
 */
function base64Spellings(secret: string): string[] {
  const whole = [secret, `${secret}\n`].map((text) => Buffer.from(text).toString("base64").replace(/=+$/, ""));
  const embedded = [0, 1, 2].map((offset) => {
    const bytes = Buffer.from(" ".repeat(offset) + secret);
    return bytes.toString("base64").slice(Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
  return [...whole, ...embedded];
}

/**
 * Returns a secret as shells, JSON, URLs and `base64` spell it, and line by line, since logs indent and prefix lines.
 */
function spellingsOf(secret: string): string[] {
  const json = JSON.stringify(secret).slice(1, -1);
  const quoted = ["'\\''", "''"].map((quote) => secret.replaceAll("'", quote));
  const ansiQuoted = json.replaceAll('\\"', '"').replaceAll("'", "\\'");
  const escaped = secret.replace(/[^\w@%+=:./#~-]/g, "\\$&");
  const inUrl = encodeURIComponent(Buffer.from(secret).toString());
  const lines = secret.split("\n").map((line) => line.trim());
  const parts = lines.filter(({ length }) => length >= (lines.length > 2 ? SHORTEST_LINE : SHORTEST_DISTINCTIVE));
  const encoded = secret.length >= SHORTEST_DISTINCTIVE ? base64Spellings(secret) : [];
  return [...new Set([secret, json, ...quoted, ansiQuoted, escaped, inUrl, ...parts, ...encoded])];
}

/** Finds the beginning of a long value that a message has truncated with an ellipsis. */
function beginningsIn(text: string, spelling: string): Span[] {
  return occurrences(text, spelling.slice(0, SHORTEST_DISTINCTIVE)).flatMap(({ start }) => {
    const shown = text
      .slice(start, start + Math.min(spelling.length, LONGEST_QUOTE) + ELLIPSIS.length)
      .indexOf(ELLIPSIS);
    const isCut = shown >= SHORTEST_DISTINCTIVE && text.startsWith(spelling.slice(0, shown), start);
    return isCut ? [{ start, end: start + shown }] : [];
  });
}

interface Search {
  finder: TextFinder<"anywhere" | "as a word">;
  declaredSpellings: string[];
}

/** A plan scrubs thousands of texts with the same secrets. */
const searches = new WeakMap<Secrets, Search>();

function searchFor(secrets: Secrets): Search {
  const known = searches.get(secrets);
  if (known) return known;
  const short = secrets.inferred.filter(({ length }) => length >= SHORTEST_WORD && length < SHORTEST_DISTINCTIVE);
  const finder = new TextFinder<"anywhere" | "as a word">([
    ...[...new Set(hiddenAnywhere(secrets))].flatMap(spellingsOf).map((each) => [each, "anywhere"] as const),
    ...[...new Set(short)].flatMap(spellingsOf).map((each) => [each, "as a word"] as const),
  ]);
  const search = { finder, declaredSpellings: secrets.declared.flatMap(spellingsOf) };
  searches.set(secrets, search);
  return search;
}

/** Returns the values that may be hidden wherever they occur, for a service that is sent a plain list. */
export const hiddenAnywhere = ({ declared, inferred }: Secrets): string[] => [
  ...declared,
  ...inferred.filter(({ length }) => length >= SHORTEST_DISTINCTIVE),
];

/** Hides the known secrets, private keys, join tokens and the passwords in URLs. It is safe to repeat. */
export function scrub(text: string, secrets: Secrets): string {
  if (!text) return text;
  const { finder, declaredSpellings } = searchFor(secrets);
  const known = finder.findIn(text).filter((span) => span.found === "anywhere" || isWholeWord(text, span));
  const cutShort = text.includes(ELLIPSIS) ? declaredSpellings.flatMap((each) => beginningsIn(text, each)) : [];
  const spans = [...known, ...cutShort, ...certainSecretsIn(text)];
  // Covering the masks keeps a second pass from finding a short secret inside one.
  return replaceSpans(text, [...occurrences(text, MASK), ...spans], () => MASK);
}

/** Also hides what merely looks like a secret. Use it for text that leaves the site, or that many people may read. */
export const scrubWidely = (text: string, secrets: Secrets): string =>
  replaceLikelySecrets(scrub(text, secrets), () => MASK);

export function scrubProblems(problems: Problem[], secrets: Secrets): Problem[] {
  return problems.map((each) => ({
    ...each,
    message: scrub(each.message, secrets),
    next: scrub(each.next, secrets),
    output: scrub(each.output, secrets),
  }));
}

/** An unexpected error stays as it is, so that it keeps its stack. */
export function scrubError(error: unknown, secrets: Secrets): unknown {
  if (!(error instanceof SlipwayError)) return error;
  return new SlipwayError(error.kind, scrubProblems(error.problems, secrets), { cause: error.cause });
}

/** Returns an env with its secrets hidden. */
export function withoutSecrets(env: Record<string, string>, secrets: Secrets): Record<string, string> {
  return Object.fromEntries(
    Object.entries(env).map(([name, value]) => [name, isSecret(name, value) ? MASK : scrubWidely(value, secrets)]),
  );
}

const SHOWN_CHARACTERS = 2_000;

const loginSecrets = (login: Login | undefined): string[] =>
  login ? [login.password, login.keyPassphrase, login.sudoPassword, ...login.bastions.flatMap(loginSecrets)] : [];

/** Returns the values of fields with a secret's name, at any depth, so that a new field needs no entry here. */
function secretFields(value: unknown, name = ""): string[] {
  if (typeof value === "string") return isSecret(name, value) ? [value] : [];
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, field]) => secretFields(field, key));
}

function hostConfigSecrets(config: HostConfig | undefined): string[] {
  const passwords = Object.values(config?.containerd?.registries ?? {}).map(({ password }) => password);
  return [...passwords, ...(config?.files ?? []).flatMap(({ secret, content }) => (secret ? content.trim() : []))];
}

function sharedSecrets({ env, registry, kubeadmDocuments, hostConfig, groupConfigs }: ClusterSpec | Recipe): string[] {
  const hostConfigs = [hostConfig, ...groupConfigs.map((group) => group.hostConfig)];
  const documents = Object.values(kubeadmDocuments).map((text): unknown => JSON.parse(text));
  return [
    ...secretEnvValues(env),
    ...secretFields([registry, documents]),
    ...hostConfigs.flatMap(hostConfigSecrets).filter(Boolean),
  ];
}

function appSecrets({ values, env, application }: AppEntry): string[] {
  const envs = [env, ...(application?.apps ?? []).map((app) => app.env)];
  return [...secretChartValues(values), ...envs.flatMap(secretEnvValues)];
}

/** Returns what a Clusterfile declares as secret, its passwords, and its values with a secret's name. */
export function secretsOf(spec: ClusterSpec, recipe?: Recipe): Secrets {
  const { ssh, hosts, application, secrets } = spec;
  const envs = [...hosts, ...(application?.apps ?? [])].map(({ env }) => env);
  const logins = [ssh, ...hosts.map((host) => host.ssh)];
  const inferred = [
    ...[...sharedSecrets(spec), ...(recipe ? secretsOfRecipe(recipe).inferred : [])],
    ...[...logins.flatMap(loginSecrets), ...envs.flatMap(secretEnvValues)],
    ...spec.apps.flatMap(appSecrets),
    spec.backups?.secretAccessKey ?? "",
  ];
  return { declared: secrets.map(({ value }) => value), inferred: [...new Set(inferred)].filter(Boolean) };
}

/** Returns the secrets that a step can know from its recipe. */
export function secretsOfRecipe(recipe: Recipe): Secrets {
  const inApps = [
    ...recipe.templates.flatMap(({ env }) => secretEnvValues(env)),
    ...recipe.apps.flatMap(({ settings }) => (settings?.entry ? appSecrets(settings.entry) : [])),
  ];
  return { declared: recipe.secrets, inferred: [...sharedSecrets(recipe), ...inApps] };
}

/** Returns the secrets in one host's login and env. */
export const secretsOfAccess = ({ ssh, env }: HostAccess): string[] => [...loginSecrets(ssh), ...secretEnvValues(env)];

/** Returns a user's command as plans and audit events show it: without secrets, and shortened. */
export function commandShown(command: string, secrets: Secrets): string {
  const shown = scrubWidely(command, secrets);
  return shown.length > SHOWN_CHARACTERS ? `${shown.slice(0, SHOWN_CHARACTERS)}...` : shown;
}
