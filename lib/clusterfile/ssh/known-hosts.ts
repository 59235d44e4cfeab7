import { createHmac } from "node:crypto";

export const USUAL_KNOWN_HOSTS = "~/.ssh/known_hosts";

export interface KnownKey {
  /** The key's algorithm, such as ssh-ed25519. */
  type: string;
  /** The public key in base64. */
  key: string;
  revoked: boolean;
  line: string;
}

/** Spells a host as OpenSSH does in known_hosts. */
export const knownHostsName = (host: string, port: number): string => (port === 22 ? host : `[${host}]:${port}`);

/** A regular expression would take exponential time over a pattern with many wildcards. */
function matchesPattern(pattern: string, name: string): boolean {
  // The lengths of the name's beginnings that the pattern has matched so far.
  let ends = [0];
  for (const symbol of pattern.replace(/\*+/g, "*")) {
    const [shortest] = ends;
    if (shortest === undefined) return false;
    ends =
      symbol === "*"
        ? Array.from({ length: name.length - shortest + 1 }, (_, index) => shortest + index)
        : ends.filter((end) => end < name.length && (symbol === "?" || name[end] === symbol)).map((end) => end + 1);
  }
  return ends.includes(name.length);
}

function matchesHosts(hosts: string, name: string): boolean {
  const [, salt, hash] = /^\|1\|([^|]+)\|(.+)$/.exec(hosts) ?? [];
  if (salt) return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
  const matching = hosts.split(",").filter((pattern) => matchesPattern(pattern.replace(/^!/, "").toLowerCase(), name));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith("!"));
}

/** A known_hosts file, without its certificate authorities. Only patterns and hashed names are tried one by one. */
export class KnownHosts {
  readonly #byName = new Map<string, KnownKey[]>();
  readonly #others: { hosts: string; known: KnownKey }[] = [];

  constructor(text: string) {
    for (const line of text.split(/\r?\n/)) {
      const [, marker, hosts, type = "", key = ""] = /^\s*(@\S+\s+)?([^\s#@]\S*)\s+(\S+)\s+(\S+)/.exec(line) ?? [];
      const known = { type, key, revoked: marker?.trim() === "@revoked", line };
      if (!hosts || (marker && !known.revoked)) continue;
      const isPlain = !/[*?!|]/.test(hosts);
      if (!isPlain) this.#others.push({ hosts, known });
      for (const name of isPlain ? hosts.toLowerCase().split(",") : []) {
        this.#byName.set(name, [...(this.#byName.get(name) ?? []), known]);
      }
    }
  }

  keysOf(host: string, port: number): KnownKey[] {
    const name = knownHostsName(host.toLowerCase(), port);
    const others = this.#others.filter(({ hosts }) => matchesHosts(hosts, name)).map(({ known }) => known);
    return [...(this.#byName.get(name) ?? []), ...others];
  }
}
