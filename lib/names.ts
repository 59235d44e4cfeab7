import { isIP } from "node:net";
import { posix } from "node:path";

/** A cluster's name becomes a folder name, a KV key and part of a NATS subject. */
export function isClusterName(name: string): boolean {
  return name.length <= 63 && /^[\w-]+(\.[\w-]+)*$/.test(name);
}

export function isPoolName(name: string): boolean {
  // A leading _ is reserved for keys that belong to no pool.
  return /^(?!_)[\w-]{1,63}$/.test(name);
}

/** An app's name must be one folder name that no command can mistake for an option. */
export function isAppName(name: string): boolean {
  return /^[\p{L}\p{N}_][\p{L}\p{N}_.+@-]{0,127}$/u.test(name);
}

/** Either letter case is accepted. A name whose last part has only digits is a mistyped address. */
export function isHostName(name: string): boolean {
  const isPart = (part: string): boolean => /^\w([\w-]{0,61}\w)?$/.test(part);
  return name.length <= 253 && name.split(".").every(isPart) && !/(^|\.)\d+$/.test(name);
}

export const isNamespaceName = (name: string): boolean => /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(name);

/** Kubernetes allows nearly any text for a role. These are the characters that roles have in practice. */
export const isRoleName = (name: string): boolean => /^\w[\w.:@-]{0,252}$/.test(name);

export const labelNameRule = "at most 63 letters, digits, `-`, `_` and `.`, starting and ending with a letter or digit";

export function isLabelName(name: string): boolean {
  return /^[A-Za-z\d]([\w.-]{0,61}[A-Za-z\d])?$/.test(name);
}

export function isLabelValue(value: string): boolean {
  return value === "" || isLabelName(value);
}

/** Accepts `name` or `prefix/name`, for labels and taints alike. */
export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  if (slash < 0) return isLabelName(key);
  const prefix = key.slice(0, slash);
  const isPart = (part: string): boolean => /^[a-z\d]([a-z\d-]*[a-z\d])?$/.test(part);
  return prefix.length <= 253 && prefix.split(".").every(isPart) && isLabelName(key.slice(slash + 1));
}

/** Normalises a relative file path, and returns undefined unless it names a file inside its folder. */
export function containedPath(path: string): string | undefined {
  if (path.length > 1024 || /\p{Cc}/u.test(path)) return undefined;
  const normal = posix.normalize(path);
  const isFile = normal.split("/").every((part) => !["", ".", ".."].includes(part) && Buffer.byteLength(part) <= 255);
  return isFile ? normal : undefined;
}

export function appFolder(name: string): string {
  return `application/apps/${name}`;
}

/** Accepts an address, or a host name that may start with `*.`. */
export function isCertificateName(name: string): boolean {
  return isIP(name) > 0 || isHostName(name.replace(/^\*\./, ""));
}

/** This accepts more than shell names, since `etcd-dir` is common. JavaScript objects would lose `__proto__`. */
export function isEnvName(name: string): boolean {
  return /^[^\s=\p{C}]+$/u.test(name) && name !== "__proto__";
}
