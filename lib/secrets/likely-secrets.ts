import { replaceSpans, type Span } from "./spans.js";

const SECRET_WORD: RegExp =
  /passw(or)?d|passphrase|secret(?!ar)|token(?!i[sz])|credential|(pass|pwd|keys?)$|^(auth|authorization|creds?|pw)$/;
const LOOK_ALIKES: RegExp = /^((by|com|sur|tres|over|multi)pass|(mon|don|tur|hoc|hot|whis|pub|public)keys?)$/;
/** These kinds of key are not secret, as in `topologyKey`. */
const OPEN_KEYS: RegExp = /\b(public|pub|topology|label|taint|sort|primary|foreign|partition) keys?\b/g;
/** A name that ends like this tells where a secret is or how it is used, as in `TOKEN_FILE`. */
const ABOUT_A_SECRET: RegExp = new RegExp(
  `^(${[
    "file|path|dir|folder|name|namespace|ref|port|issuer",
    "type|mode|method|strategy|policy|version|algorithm|usage|enabled|size|length",
    "ttl|timeout|expiration|expiry|lifetime|interval|period",
    // Kubernetes begins each log line with its source, as in `secret.go:192]`.
    "go",
  ].join("|")})s?$`,
);
const SWITCH: RegExp = /^(true|false|yes|no|on|off|none|null|enabled|disabled|default|auto)(,\w+=(true|false))*$/i;
const SYSTEM_PATH: RegExp = /^\/(etc|var|run|root|home|opt|usr|srv|mnt|tmp)(\/[\w.@-]+)*\/?$/;

function isSecretName(name: string): boolean {
  // In YAML, a bare `key` is an ordinary field of tolerations, selectors and references.
  if (name === "key") return false;
  const spaced = name.replace(/([a-z])(?=[A-Z])|([A-Z])(?=[A-Z][a-z])/g, "$1$2 ").toLowerCase();
  const words = spaced.match(/[a-z]+/g) ?? [];
  if (ABOUT_A_SECRET.test(words.at(-1) ?? "")) return false;
  const telling = words.join(" ").replace(OPEN_KEYS, "").split(" ");
  return telling.some((word) => SECRET_WORD.test(word) && !LOOK_ALIKES.test(word));
}

/**
 * Decides whether a named value is a secret, for env entries, flags and fields of files alike. The name's words decide,
 * so `EncryptionKey` is a secret and `KEYBOARD` is not. An on/off value or a system path never is.
 */
export function isSecret(name: string, value: string): boolean {
  return value !== "" && isSecretName(name) && !SWITCH.test(value) && !SYSTEM_PATH.test(value);
}

/** Hiding every env value would also hide the addresses and paths that explain a failure. */
export function secretEnvValues(env: Record<string, string>): string[] {
  return Object.entries(env).flatMap(([name, value]) => (isSecret(name, value) ? [value] : []));
}

const NAME = String.raw`(?<name>[\w.-]{1,80})`;
const VALUE = String.raw`^(?:"(?<double>(?:[^"\\\n]|\\.)+)"|'(?<single>[^'\n]+)'|(?<bare>[^\s"'|>{[][^\s"']*))`;
const VALUE_AT_START: RegExp = new RegExp(VALUE);

/** These patterns identify a secret by its form alone, whoever wrote the text. */
const CERTAIN_SHAPES: RegExp[] = [
  /(?<key>-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$))/dg,
  /\b(?<bootstrapToken>[a-z0-9]{6}\.[a-z0-9]{16})\b/dg,
  /:\/\/[^\s/:@]*:(?<url>[^\s/]+)@/dg,
];

const LIKELY_SHAPES: RegExp[] = [
  // Kubeconfigs hold PEM in base64.
  /(?<pem>LS0tLS1CRUdJTi[\w+/=]+)/dg,
  /(?<![\w-])(?<jwt>eyJ[\w-]+\.[\w-]+\.[\w-]+)/dg,
  /\b(?:Bearer|Basic) (?<header>[\w.~+/=-]{8,})/dg,
];

/**
 * Each pattern matches a name and ends where its value begins: a flag, an assignment or field, and a container's env.
 */
const NAMINGS: RegExp[] = [
  new RegExp(String.raw`(?<![\w.-])(?=--)${NAME} +(?!-)`, "g"),
  // The end of a path is not a name, as in `open /pki/ca.key: permission denied`.
  new RegExp(String.raw`(?<![\w.-])(?!(?<=/)[\w.-]{1,80}:)${NAME}\\?["']?[ \t]*[:=][ \t]*\\?`, "g"),
  new RegExp(String.raw`\bname"?: *["']?${NAME}["']?,?\s+"?value"?: *`, "g"),
];

// These values only refer to a secret, or introduce one that the patterns above find.
const NO_SECRET: RegExp = /^(\$[\w{(]|\(\(|\{\{|\[hidden\]|(Bearer|Basic)$)/;
const REFERENCE_CHARACTERS = 8;
const OPENERS: Record<string, string> = { ")": "(", "]": "[", "}": "{" };

function shapedSpans(text: string, shapes: RegExp[]): Span[] {
  return shapes
    .flatMap((shape) => [...text.matchAll(shape)])
    .flatMap(({ indices }) => Object.values(indices?.groups ?? {}).map(([start, end]) => ({ start, end })))
    .filter(({ start, end }) => !NO_SECRET.test(text.slice(start, end)));
}

/** In `{secret: abc}]},` the brackets and the comma belong to the text around the value. */
function withoutClosingPunctuation(bare: string): string {
  const unopened = Object.entries(OPENERS).flatMap(([closer, opener]) => (bare.includes(opener) ? [] : closer));
  let end = bare.length;
  while (end > 0 && [",", ";", ...unopened].includes(bare.charAt(end - 1))) end--;
  return bare.slice(0, end);
}

function namedSpans(text: string): Span[] {
  let covered: Span | undefined;
  return NAMINGS.flatMap((naming) => [...text.matchAll(naming)]).flatMap(({ 0: written, index, groups }) => {
    const [name, position] = [groups?.name ?? "", index + written.length];
    // The name is judged first, so that a long line of other names is not read again for each of them.
    if (!isSecret(name, "any") || (covered && position > covered.start && position < covered.end)) return [];
    if (NO_SECRET.test(text.slice(position, position + REFERENCE_CHARACTERS))) return [];
    const match = VALUE_AT_START.exec(text.slice(position));
    const { double, single, bare } = match?.groups ?? {};
    const value = double ?? single ?? withoutClosingPunctuation(bare ?? "");
    if (!isSecret(name, value) || NO_SECRET.test(value)) return [];
    const start = position + (bare === undefined ? 1 : 0);
    covered = { start, end: start + value.length };
    return [covered];
  });
}

/** Finds private keys, join tokens and the passwords in URLs. */
export const certainSecretsIn = (text: string): Span[] => shapedSpans(text, CERTAIN_SHAPES);

/** Also finds what merely looks like a secret, in text that Slipway did not write. This is a heuristic. */
export const likelySecretsIn = (text: string): Span[] => [
  ...certainSecretsIn(text),
  ...shapedSpans(text, LIKELY_SHAPES),
  ...namedSpans(text),
];

export function replaceLikelySecrets(text: string, replacement: (secret: string) => string): string {
  return replaceSpans(text, likelySecretsIn(text), ({ start, end }) => replacement(text.slice(start, end)));
}
