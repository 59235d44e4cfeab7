import { replaceLikelySecrets } from "./likely-secrets.js";

const MASK = "[hidden]";
const SECRET_NAME = /pass|pwd|secret|token|key|credential|auth/i;
const BOOTSTRAP_TOKEN = /\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(-----END [A-Z ]*PRIVATE KEY-----|$)/g;

/** Hiding every env value would also hide the addresses and paths that explain a failure. */
export const isSecretName = (name: string): boolean => SECRET_NAME.test(name);

export function secretEnvValues(env: Record<string, string>): string[] {
  return Object.entries(env).flatMap(([name, value]) => (isSecretName(name) ? [value] : []));
}

/** Also as `base64` prints it, with and without the line's end. A short one would match by chance. */
function spellingsOf(secret: string): string[] {
  const encoded = [secret, `${secret}\n`].map((text) => Buffer.from(text).toString("base64").replace(/=+$/, ""));
  return [secret, ...(secret.length >= 6 ? encoded : [])];
}

/** A pattern for these very texts, the longest first. */
export const anyOf = (texts: string[]): string =>
  texts
    .toSorted((a, b) => b.length - a.length)
    .map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"))
    .join("|");

export function scrub(text: string, secrets: readonly string[]): string {
  const pattern = anyOf(secrets.filter(Boolean).flatMap(spellingsOf));
  const withoutKnown = pattern ? text.replace(new RegExp(pattern, "g"), MASK) : text;
  return withoutKnown.replace(PRIVATE_KEY, MASK).replace(BOOTSTRAP_TOKEN, MASK);
}

/** For text that leaves the site, or that many may read: also what only looks like a secret. */
export const scrubWidely = (text: string, secrets: readonly string[]): string =>
  replaceLikelySecrets(scrub(text, secrets), () => MASK);

/** For showing. It goes by a narrower rule than logs do, since a bare `key` is mostly no secret. */
export function withoutSecrets(env: Record<string, string>): Record<string, string> {
  const isSecret = (name: string): boolean =>
    /passw|pass$|pwd|secret|token|credential|(api|access|private)[-_]?key/i.test(name);
  return Object.fromEntries(
    Object.entries(env).map(([name, value]) => [
      name,
      isSecret(name) ? MASK : value.replace(/(:\/\/[^\s/:@]*:)[^\s/]+@/g, `$1${MASK}@`),
    ]),
  );
}
