// The keys with which Slipway has the API servers encrypt Secrets. Each master keeps them in one file. Slipway stores
// no copy and no record of progress, so the masters' files alone say how far a rotation has come.
import type { MasterKeys } from "../contracts/types.js";
import { encryptionFlagIn, IDENTITY } from "./encryption-at-rest.js";
import type { Document } from "./kubeadm-settings.js";

/** kubeadm mounts this folder into every API server, so the file needs no volume. node-files.sh also names it. */
export const KEY_FILE = "/etc/kubernetes/pki/slipway-encryption.yaml";

export const READ_KEYS_SCRIPT = "lib/hosts/scripts/read-master-keys.sh";

/** Whether a ClusterConfiguration has Secrets encrypted with Slipway's keys, and not with the owner's or with none. */
export const usesKeyFile = (settings: Document): boolean => encryptionFlagIn(settings) === KEY_FILE;

/** `all` returns the values that the script has printed under a name. Undefined unless the host is a kubeadm master. */
export function parseMasterKeys(all: (name: string) => string[]): MasterKeys | undefined {
  const [file] = all("key-file");
  if (!file) return undefined;
  return {
    names: all("key-name"),
    isEdited: file === "edited",
    isUnused: all("key-file-unused").length > 0,
    awaitsRestart: all("key-file-awaits-restart").length > 0,
  };
}

/** Keys are named key-SERIAL-RANDOM. `identity`, which stands for no encryption, has the serial 0. */
export const serialOf = (name = ""): number => Number(/^key-(\d+)-/.exec(name)?.[1] ?? 0);

const newestFirst = (names: string[]): string[] =>
  [...new Set(names)].sort((a, b) => serialOf(b) - serialOf(a) || (a < b ? -1 : 1));

/** The key that the master's API server encrypts with after its next start. Undefined if the file is lost. */
export const writeKeyOf = ({ isUnused, names }: MasterKeys): string | undefined =>
  isUnused ? IDENTITY.name : names[0];

const writeKeysOf = (masters: MasterKeys[]): string[] => masters.flatMap((master) => writeKeyOf(master) ?? []);

/** Every key that Secrets may be stored under, the newest first. With more than one, a rotation is unfinished. */
export const allKeysOf = (masters: MasterKeys[]): string[] =>
  newestFirst([...masters.flatMap(({ names }) => names), ...writeKeysOf(masters)]);

/** The newest key, and those that some API server may write with. A master that has dropped any other needs it no more. */
function neededKeys(masters: MasterKeys[]): string[] {
  const inDoubt = masters.filter(({ awaitsRestart }) => awaitsRestart).flatMap(({ names }) => names);
  return [...allKeysOf(masters).slice(0, 1), ...writeKeysOf(masters), ...inDoubt];
}

export const withWriteKey = (name: string, names: string[]): string[] => [...new Set([name, ...names])];

/**
 * Returns the keys that a master must have, so that it can read what any master writes. It goes on writing with the
 * key that it had, since the others may not know a newer one yet. Returns undefined if its file can stay as it is.
 */
export function keysToShare(master: MasterKeys, masters: MasterKeys[], added: string[] = []): string[] | undefined {
  const writeKey = writeKeyOf(master) ?? newestFirst(writeKeysOf(masters))[0] ?? IDENTITY.name;
  const hasAll = [...neededKeys(masters), ...added].every((name) => master.names.includes(name));
  if (hasAll && master.names[0] === writeKey) return undefined;
  return withWriteKey(writeKey, newestFirst([...allKeysOf(masters), ...added]));
}

/** Whether the master's running API server can read with this key. */
export const readsWith = (master: MasterKeys, name: string): boolean =>
  !master.isUnused && !master.awaitsRestart && master.names.includes(name);

/** Whether the master's running API server writes with this key. */
export const writesWith = (master: MasterKeys, name: string): boolean =>
  readsWith(master, name) && master.names[0] === name;
