import { isIP } from "node:net";
import { posix } from "node:path";

/** It becomes a folder name, a KV key and part of a NATS subject. */
export function isClusterName(name: string): boolean {
  return name.length <= 63 && /^[\w-]+(\.[\w-]+)*$/.test(name);
}

export function isPoolName(name: string): boolean {
  // Keys that are no pool's have names that start with _.
  return /^(?!_)[\w-]{1,63}$/.test(name);
}

/** One folder name, which no command can take for an option. */
export function isAppName(name: string): boolean {
  return /^[\p{L}\p{N}_][\p{L}\p{N}_.+@-]{0,127}$/u.test(name);
}

/** In either letter case. A last part of digits alone is a mistyped address. */
export function isHostName(name: string): boolean {
  const isPart = (part: string): boolean => /^\w([\w-]{0,61}\w)?$/.test(part);
  return name.length <= 253 && name.split(".").every(isPart) && !/(^|\.)\d+$/.test(name);
}

export const labelNameRule = "at most 63 letters, digits, `-`, `_` and `.`, starting and ending with a letter or digit";

export function isLabelName(name: string): boolean {
  return /^[A-Za-z\d]([\w.-]{0,61}[A-Za-z\d])?$/.test(name);
}

export function isLabelValue(value: string): boolean {
  return value === "" || isLabelName(value);
}

/** `name` or `prefix/name`, for labels and taints alike. */
export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  if (slash < 0) return isLabelName(key);
  const prefix = key.slice(0, slash);
  const isPart = (part: string): boolean => /^[a-z\d]([a-z\d-]*[a-z\d])?$/.test(part);
  return prefix.length <= 253 && prefix.split(".").every(isPart) && isLabelName(key.slice(slash + 1));
}

/** The normal form of a relative file path, or undefined if it is not that of a file inside its folder. */
export function containedPath(path: string): string | undefined {
  if (path.length > 1024 || /\p{Cc}/u.test(path)) return undefined;
  const normal = posix.normalize(path);
  const isFile = normal.split("/").every((part) => !["", ".", ".."].includes(part) && Buffer.byteLength(part) <= 255);
  return isFile ? normal : undefined;
}

export function appFolder(name: string): string {
  return `application/apps/${name}`;
}

/** For a certificate: an address, or a host name that may start with `*.`. */
export function isCertificateName(name: string): boolean {
  return isIP(name) > 0 || isHostName(name.replace(/^\*\./, ""));
}

/** Not only shell names: `etcd-dir` is common. JavaScript objects, and so the wire format, would lose `__proto__`. */
export function isEnvName(name: string): boolean {
  return /^[^\s=\p{C}]+$/u.test(name) && name !== "__proto__";
}
