const MASK = "[hidden]";
const SECRET_NAME = /pass|pwd|secret|token|key|credential|auth/i;
const BOOTSTRAP_TOKEN = /\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(-----END [A-Z ]*PRIVATE KEY-----|$)/g;

/** Hiding every env value would also hide the addresses and paths that explain a failure. */
export function secretEnvValues(env: Record<string, string>): string[] {
  return Object.entries(env).flatMap(([name, value]) => (SECRET_NAME.test(name) ? [value] : []));
}

/** Also as `base64` prints it, with and without the line's end. A short one would match by chance. */
function spellingsOf(secret: string): string[] {
  const encoded = [secret, `${secret}\n`].map((text) => Buffer.from(text).toString("base64").replace(/=+$/, ""));
  return [secret, ...(secret.length >= 6 ? encoded : [])];
}

export function scrub(text: string, secrets: readonly string[]): string {
  const longestFirst = secrets
    .filter(Boolean)
    .flatMap(spellingsOf)
    .sort((a, b) => b.length - a.length);
  const literals = longestFirst.map((secret) => secret.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const withoutKnown = literals.length > 0 ? text.replace(new RegExp(literals.join("|"), "g"), MASK) : text;
  return withoutKnown.replace(PRIVATE_KEY, MASK).replace(BOOTSTRAP_TOKEN, MASK);
}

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
