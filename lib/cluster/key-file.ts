import { randomBytes } from "node:crypto";
import { stringify } from "yaml";
import type { Recipe } from "../contracts/types.js";
import { sha256 } from "../digest.js";
import { type EncryptionKey, IDENTITY, parseEncryptionRules } from "./encryption-at-rest.js";
import { documentOf } from "./kubeadm-settings.js";
import { KEY_FILE, usesKeyFile } from "./master-keys.js";

/**
 * Of the providers that need no outside service, upstream rates only this one as strong with no limit on its use.
 * aescbc is open to padding oracle attacks, and a key of aesgcm must be replaced after 200,000 writes.
 */
export const PROVIDER = "secretbox";
const KEY_BYTES = 32;

/** The name's random part keeps apart two keys of one serial, as a cluster has before and after a restore. */
export const newKey = (serial: number): EncryptionKey => ({
  name: `key-${serial}-${randomBytes(4).toString("hex")}`,
  secret: randomBytes(KEY_BYTES).toString("base64"),
});

/**
 * The API server writes with the first key. The first line is a checksum of the rest, by which a host tells an edited
 * file, whose additions Slipway would lose if it wrote the file again.
 */
export function renderKeyFile(keys: EncryptionKey[]): string {
  const encrypting = { [PROVIDER]: { keys: keys.filter(({ name }) => name !== IDENTITY.name) } };
  const position = keys.findIndex(({ name }) => name === IDENTITY.name);
  const plain = position < 0 ? [] : [{ identity: {} }];
  const providers = position === 0 ? [...plain, encrypting] : [encrypting, ...plain];
  const config = {
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "EncryptionConfiguration",
    resources: [{ resources: ["secrets"], providers }],
  };
  const body = `# Slipway writes this file. To change the key, run \`slipway security rotate-key\`.\n${stringify(config)}`;
  return `# ${sha256(body)}\n${body}`;
}

export function parseKeyFile(text: string): EncryptionKey[] {
  const keys = parseEncryptionRules(text).flatMap((rule) => rule.keys);
  return keys.map(({ name, secret }) => ({ name: name.replace(`${PROVIDER}:`, ""), secret }));
}

/** The files of a new cluster's first master, by path. With no Secret stored yet, the key is written with at once. */
export const firstKeyFile = (recipe: Recipe): Record<string, string> =>
  usesKeyFile(documentOf(recipe, "ClusterConfiguration")) ? { [KEY_FILE]: renderKeyFile([newKey(1)]) } : {};
