import { Option } from "commander";
import type { BackupEncryption, BackupKey, KeyKind } from "../../lib/backup/age-encryption.js";
import { badInput } from "../../lib/errors.js";
import { recipientProblems } from "../../lib/secrets/age-recipient.js";
import { ask, hasTerminal } from "../output/prompt.js";
import { notEmpty, type OptionGroup, repeated } from "./command.js";
import { readLocalFile, readPassphraseFile } from "./local-files.js";

export interface EncryptionFlags {
  recipient?: string[];
  passphraseFile?: string;
  unencrypted?: boolean;
}

export interface KeyFlags {
  identity?: string;
  passphraseFile?: string;
}

export type KeySource = (kind: KeyKind) => Promise<BackupKey>;

export const encryptionOptions: OptionGroup = (command) =>
  command
    .addOption(
      new Option("--recipient <age-key>", "encrypt to this age public key (age1...); may be repeated")
        .argParser(repeated)
        .conflicts(["passphraseFile", "unencrypted"]),
    )
    .addOption(
      new Option("--passphrase-file <file>", "encrypt with the passphrase in this file")
        .argParser(notEmpty)
        .conflicts("unencrypted"),
    )
    .option("--unencrypted", "do not encrypt; anyone who can read the file gets full control of the cluster");

export const keyOptions: OptionGroup = (command) =>
  command
    .option("--identity <file>", "decrypt with the age private key in this file", notEmpty)
    .option("--passphrase-file <file>", "decrypt with the passphrase in this file", notEmpty);

function readPassphrase(file: string): string {
  const passphrase = readPassphraseFile(file);
  if (/^[^\r\n]+$/.test(passphrase)) return passphrase;
  // The age program reads a passphrase as one line, so it could not decrypt the backup with any other kind.
  const message = "the passphrase is empty, or has more than one line";
  throw badInput({ code: "INVALID_PASSPHRASE", file, message, next: "write it as the file's only line" });
}

function readIdentities(file: string): string[] {
  const identities = readLocalFile(file)
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => line !== "" && !line.startsWith("#"));
  if (identities.length > 0 && identities.every((line) => line.startsWith("AGE-SECRET-KEY-"))) return identities;
  const next = "give a file as `age-keygen` writes it, with a line that starts with AGE-SECRET-KEY-1";
  throw badInput({ code: "INVALID_IDENTITY", file, message: "this is not an age identity file", next });
}

function toRecipients(recipients: string[]): BackupEncryption {
  const problems = recipientProblems(recipients);
  if (problems.length > 0) throw badInput(...problems);
  return { recipients };
}

async function askForEncryption(): Promise<BackupEncryption | undefined> {
  const answer = await ask(
    "A backup holds the cluster's keys and Secrets. Type an age recipient (age1…), `passphrase` or `unencrypted`: ",
  );
  if (answer === "unencrypted") return undefined;
  if (answer !== "passphrase") return toRecipients([answer]);
  const passphrase = await ask("Passphrase: ", { hidden: true });
  if (passphrase && passphrase === (await ask("Repeat the passphrase: ", { hidden: true }))) return { passphrase };
  const message = "the passphrase was empty or the two entries differ, so no backup was taken";
  throw badInput({ code: "INVALID_PASSPHRASE", message, next: "run the command again" });
}

/** Returns undefined only if the user has chosen not to encrypt. */
export async function encryptionOf(flags: EncryptionFlags): Promise<BackupEncryption | undefined> {
  if (flags.recipient) return toRecipients(flags.recipient);
  if (flags.passphraseFile) return { passphrase: readPassphrase(flags.passphraseFile) };
  if (flags.unencrypted) return undefined;
  if (hasTerminal()) return askForEncryption();
  throw badInput({
    code: "ENCRYPTION_NOT_CHOSEN",
    message: "a backup holds the cluster's keys and Secrets, and no encryption was chosen",
    next: "add --recipient AGE-KEY, --passphrase-file FILE or --unencrypted",
  });
}

/** Reads the key files now. The result asks for a passphrase at most once, although a backup is read twice. */
export function keySourceOf({ identity, passphraseFile }: KeyFlags): KeySource {
  if (identity && passphraseFile) {
    const message = "--identity cannot be used with --passphrase-file";
    throw badInput({ code: "USAGE", message, next: "give the one that the backup was encrypted for" });
  }
  const identities = identity ? readIdentities(identity) : undefined;
  let passphrase = passphraseFile ? readPassphrase(passphraseFile) : "";
  return async (kind) => {
    if (kind === "identity" && identities) return { identities };
    if (kind === "passphrase" && !passphrase && !identities && hasTerminal())
      passphrase = await ask("The backup's passphrase: ", { hidden: true });
    if (kind === "passphrase" && passphrase) return { passphrase };
    throw badInput({
      code: "BACKUP_KEY_NEEDED",
      message: `the backup is encrypted ${kind === "identity" ? "to an age recipient" : "with a passphrase"}`,
      next: kind === "identity" ? "give its private key with --identity FILE" : "add --passphrase-file FILE",
    });
  };
}
