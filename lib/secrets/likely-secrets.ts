const NAME = String.raw`[\w.-]{0,40}(?:passw(?:or)?d|passphrase|[_-]pass|pwd|secret|token|credentials?|(?:api|access|private|secret|client)[-_]?key(?:-data)?)`;
const VALUE = String.raw`"(?<double>(?:[^"\\\n]|\\.)+)"|'(?<single>[^'\n]+)'|(?<bare>[^\s"'|>{[][^\s"']*)`;

/** In each, the one named group that matches is the secret. */
const SHAPES: RegExp[] = [
  /(?<key>-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$))/dg,
  // PEM in base64, as kubeconfigs have it.
  /(?<pem>LS0tLS1CRUdJTi[\w+/=]+)/dg,
  /\b(?<jwt>eyJ[\w-]+\.[\w-]+\.[\w-]+)/dg,
  /\b(?:Bearer|Basic) (?<header>[\w.~+/=-]{8,})/dg,
  /:\/\/[^\s/:@]*:(?<url>[^\s/]+)@/dg,
  new RegExp(String.raw`(?:--${NAME} +(?!-)|\b${NAME}\\?["']?[ \t]*[:=][ \t]*\\?)(?:${VALUE})`, "dgi"),
  // A container's env.
  new RegExp(String.raw`\bname"?: *["']?${NAME}["']?,?\s+"?value"?: *(?:${VALUE})`, "dgi"),
];

// They refer to a secret, or switch something on.
const NO_SECRET = /^(\$[\w{(]|\(\(|\{\{|\[hidden\]|(true|false|null)$)/;

/** Replaces what looks like a secret in text that Slipway did not write. It can only guess. */
export function replaceLikelySecrets(text: string, replacement: (secret: string) => string): string {
  return SHAPES.reduce((whole, shape) => {
    let [result, position] = ["", 0];
    for (const { indices } of whole.matchAll(shape)) {
      const [start, end] = Object.values(indices?.groups ?? {}).find(Boolean) ?? [0, 0];
      const secret = whole.slice(start, end);
      if (!secret || NO_SECRET.test(secret)) continue;
      result += whole.slice(position, start) + replacement(secret);
      position = end;
    }
    return result + whole.slice(position);
  }, text);
}
