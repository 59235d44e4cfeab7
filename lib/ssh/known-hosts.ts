import { createHmac } from "node:crypto";

export interface KnownKey {
  /** Such as ssh-ed25519. */
  type: string;
  /** In base64. */
  key: string;
  revoked: boolean;
  line: string;
}

/** As OpenSSH spells a host in the file. */
export const knownHostsName = (host: string, port: number): string => (port === 22 ? host : `[${host}]:${port}`);

function matchesPattern(pattern: string, name: string): boolean {
  if (!/[*?]/.test(pattern)) return pattern === name;
  const source = pattern.replace(/[\\^$.+()[\]{}|]/g, "\\$&").replace(/\*+/g, ".*");
  return new RegExp(`^${source.replaceAll("?", ".")}$`).test(name);
}

function matchesHosts(hosts: string, name: string): boolean {
  const [, salt, hash] = /^\|1\|([^|]+)\|(.+)$/.exec(hosts) ?? [];
  if (salt) return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
  const matching = hosts.split(",").filter((pattern) => matchesPattern(pattern.replace(/^!/, "").toLowerCase(), name));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith("!"));
}

/** The entries of a known_hosts file for one host. Those of certificate authorities are left out. */
export function knownKeysOf(text: string, host: string, port: number): KnownKey[] {
  const name = knownHostsName(host.toLowerCase(), port);
  return text.split(/\r?\n/).flatMap((line) => {
    const [, marker, hosts, type = "", key = ""] = /^\s*(@\S+\s+)?([^\s#@]\S*)\s+(\S+)\s+(\S+)/.exec(line) ?? [];
    const revoked = marker?.trim() === "@revoked";
    return hosts && (revoked || !marker) && matchesHosts(hosts, name) ? [{ type, key, revoked, line }] : [];
  });
}
