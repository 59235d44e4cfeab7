import { ReadableStream } from "node:stream/web";
import type * as Age from "age-encryption";
import { badInput, codeOf, messageOf, SlipwayError } from "../errors.js";
import { peek } from "../files.js";
import { damagedBackup } from "./backup-file.js";

// The library has some sixty modules, which every command would otherwise load at its start.
const loadAge = (): Promise<typeof Age> => import("age-encryption");

type Bytes = AsyncIterable<Uint8Array>;

const AGE_HEADER = "age-encryption.org/";
const ARMOR_HEADER = "-----BEGIN AGE ENCRYPTED FILE-----";
// This many bytes hold the type of the header's first stanza.
const SNIFFED_BYTES = 64;

export type BackupEncryption = { recipients: string[] } | { passphrase: string };

/** `fileKey` is the random key of one file, which only its writer knows without an identity or a passphrase. */
export type BackupKey = { identities: string[] } | { passphrase: string } | { fileKey: Uint8Array };

export type KeyKind = "identity" | "passphrase";

/** Returns an age stream, and a key with which its writer can read it back. */
export async function encryptBackup(
  backup: Bytes,
  encryption: BackupEncryption,
): Promise<{ content: Bytes; key: BackupKey }> {
  const encrypter = new (await loadAge()).Encrypter();
  let key: BackupKey = "passphrase" in encryption ? encryption : { identities: [] };
  if ("passphrase" in encryption) encrypter.setPassphrase(encryption.passphrase);
  else {
    for (const recipient of encryption.recipients) encrypter.addRecipient(recipient);
    // This recipient adds nothing to the header. The writer has no private key, and needs the file key for its check.
    encrypter.addRecipient({
      wrapFileKey(fileKey: Uint8Array): [] {
        key = { fileKey };
        return [];
      },
    });
  }
  const content = await encrypter.encrypt(ReadableStream.from(backup));
  return { content, key };
}

async function decrypterFor(key: BackupKey): Promise<Age.Decrypter> {
  const decrypter = new (await loadAge()).Decrypter();
  if ("passphrase" in key) decrypter.addPassphrase(key.passphrase);
  else if ("fileKey" in key) decrypter.addIdentity({ unwrapFileKey: () => key.fileKey });
  else {
    try {
      for (const identity of key.identities) decrypter.addIdentity(identity);
    } catch {
      // The library's own message could quote the key.
      const next = "give a key as `age-keygen` writes it, which starts with AGE-SECRET-KEY-1";
      throw badInput({ code: "INVALID_IDENTITY", message: "an identity is not a private key of age", next });
    }
  }
  return decrypter;
}

async function* reportingDamage(decrypted: Bytes): AsyncGenerator<Uint8Array> {
  try {
    yield* decrypted;
  } catch (error) {
    // The cipher's errors have no code, unlike errors of the disk and the network.
    throw error instanceof SlipwayError || codeOf(error) !== undefined ? error : damagedBackup(messageOf(error));
  }
}

/** Returns the gzipped tar stream in a backup file. `keyFor` is called only if the file is encrypted. */
export async function decryptBackup(
  file: Bytes,
  keyFor: (kind: KeyKind) => BackupKey | Promise<BackupKey>,
): Promise<{ content: Bytes; encrypted: boolean }> {
  const { head, whole } = await peek(file, SNIFFED_BYTES);
  const start = head.toString("latin1");
  if (start.startsWith(ARMOR_HEADER)) {
    const next = "decrypt it with `age --decrypt`, and give the result through a pipe";
    throw badInput({ code: "ARMORED_BACKUP", message: "the file is in age's text form, not its binary one", next });
  }
  if (!start.startsWith(AGE_HEADER)) return { content: whole, encrypted: false };
  const kind = start.includes("\n-> scrypt ") ? "passphrase" : "identity";
  const decrypter = await decrypterFor(await keyFor(kind));
  try {
    return { content: reportingDamage(await decrypter.decrypt(ReadableStream.from(whole))), encrypted: true };
  } catch (error) {
    if (error instanceof SlipwayError) throw error;
    if (!messageOf(error).startsWith("no identity matched")) throw damagedBackup(messageOf(error));
    const next = `give the ${kind} that the backup was encrypted for`;
    throw badInput({ code: "WRONG_BACKUP_KEY", message: `the ${kind} does not open this backup`, next });
  }
}
