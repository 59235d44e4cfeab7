import { posix } from "node:path";
import { parse } from "yaml";
import type { StoredObjects } from "../contracts/types.js";
import { type Document, isDocument, mapAt } from "./kubeadm-settings.js";

export const ENCRYPTION_FLAG = "encryption-provider-config";

/** A provider's key, with which the API server can decrypt objects in etcd. */
export interface EncryptionKey {
  /** The name that stored values carry, such as aescbc:k1 or kms:vault. `identity` stands for no encryption. */
  name: string;
  secret: string;
}

/** The entries of an EncryptionConfiguration. An entry's first key is the one that the API server writes with. */
export type EncryptionRules = { resources: string[]; keys: EncryptionKey[] }[];

export const IDENTITY: EncryptionKey = { name: "identity", secret: "" };

const CORE_RESOURCES: string[] = [
  ...["configmaps", "endpoints", "events", "limitranges", "namespaces", "nodes", "persistentvolumeclaims"],
  ...["persistentvolumes", "pods", "podtemplates", "replicationcontrollers", "resourcequotas", "secrets"],
  ...["serviceaccounts", "services"],
];

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const documentsIn = (value: unknown): Document[] => listOf(value).filter(isDocument);

/**
 * Returns the flag's value in a ClusterConfiguration, whose arguments are a map up to v1beta3 and a list after that.
 */
export function encryptionFlagIn(settings: Document): string {
  const apiServer = mapAt(settings, "apiServer");
  const listed = documentsIn(apiServer.extraArgs).findLast(({ name }) => name === ENCRYPTION_FLAG)?.value;
  return String(listed ?? mapAt(apiServer, "extraArgs")[ENCRYPTION_FLAG] ?? "");
}

/** Returns the host's path of the encryption configuration that these settings name, or an empty text. */
export function encryptionFileIn(settings: Document): string {
  const flag = encryptionFlagIn(settings);
  if (!flag) return "";
  const volumes = documentsIn(mapAt(settings, "apiServer").extraVolumes)
    .map(({ mountPath, hostPath }) => ({ mount: posix.resolve("/", String(mountPath)), host: String(hostPath) }))
    .filter(({ mount }) => `${flag}/`.startsWith(`${mount}/`))
    .sort((a, b) => b.mount.length - a.mount.length);
  // kubeadm's own volumes have the same path on both sides.
  const { mount = "", host = "" } = volumes[0] ?? {};
  return posix.resolve("/", host + flag.slice(mount.length));
}

function keysOf(provider: Document): EncryptionKey[] {
  return Object.entries(provider).flatMap(([kind, settings]) => {
    if (kind === "identity") return [IDENTITY];
    if (!isDocument(settings)) return [];
    if (kind === "kms") return [{ name: `kms:${settings.name}`, secret: String(settings.apiVersion ?? "v1") }];
    return documentsIn(settings.keys).map(({ name, secret }) => ({ name: `${kind}:${name}`, secret: String(secret) }));
  });
}

/** A text that is not an EncryptionConfiguration has no rules. */
export function parseEncryptionRules(text: string): EncryptionRules {
  let config: unknown;
  try {
    // Warnings and errors would quote the keys.
    config = parse(text, { logLevel: "error", uniqueKeys: false });
  } catch {
    return [];
  }
  return documentsIn(isDocument(config) && config.resources).map(({ resources, providers }) => ({
    resources: listOf(resources).map((resource) => String(resource).toLowerCase()),
    keys: documentsIn(providers).flatMap(keysOf),
  }));
}

/** etcd's keys name no API group for built-in resources, so a resource outside the core group may be in any other. */
function matches(pattern: string, resource: string): boolean {
  if (pattern === "*.*" || pattern === resource) return true;
  const [name = "", group] = resource.split(/\.(.*)/);
  const [wantedName, wantedGroup = ""] = pattern.split(/\.(.*)/);
  if (wantedName !== "*" && wantedName !== name) return false;
  return group === undefined ? CORE_RESOURCES.includes(name) === (wantedGroup === "") : group === wantedGroup;
}

/** The API server joins the entries that name a resource, and uses a wildcard only for the other resources. */
function keysFor(rules: EncryptionRules, resource: string): EncryptionKey[] {
  const matching = (wildcard: boolean): EncryptionRules =>
    rules.filter(({ resources }) =>
      resources.some((pattern) => pattern.startsWith("*") === wildcard && matches(pattern, resource)),
    );
  const named = matching(false).flatMap(({ keys }) => keys);
  return named.length > 0 ? named : (matching(true)[0]?.keys ?? [IDENTITY]);
}

const has = (keys: EncryptionKey[], { name, secret }: EncryptionKey): boolean =>
  keys.some((key) => key.name === name && key.secret === secret);

export interface DroppedKey {
  /** The resource as the configuration names it, which may be a wildcard. */
  resource: string;
  key: string;
  /** The API server writes with this key. */
  isWriteKey: boolean;
}

/** Returns the keys with which `before` can read some resource and `after` cannot. */
export function droppedKeys(before: EncryptionRules, after: EncryptionRules): DroppedKey[] {
  const resources = new Set([...before, ...after].flatMap((rule) => rule.resources));
  return [...resources].flatMap((resource) =>
    keysFor(before, resource).flatMap((key, index) =>
      has(keysFor(after, resource), key) ? [] : [{ resource, key: key.name, isWriteKey: index === 0 }],
    ),
  );
}

/** Returns the objects in etcd that `before` can read and `after` cannot. */
export function unreadableObjects(
  before: EncryptionRules,
  after: EncryptionRules,
  stored: StoredObjects[],
): StoredObjects[] {
  return stored.filter(({ resource, key }) =>
    keysFor(before, resource).some((each) => each.name === key && !has(keysFor(after, resource), each)),
  );
}
