import { createDecipheriv } from "node:crypto";
import type { Login } from "../../contracts/generated/slipway/v1/clusterfile.js";
import { findIgnoringCase, show, suggest } from "../../messages.js";
import type { Field } from "../field.js";
import { type LocalSource, readPath, readSecret } from "../local-source.js";
import { emptyLogin, JUMP_ADVICE, parseJump } from "./jump.js";

export const maxBastions = 8;

const credentialFields = [
  "user",
  "port",
  "passwd",
  "passwdEnv",
  "passwdFile",
  "encrypted",
  "pk",
  "pkEnv",
  "pkPasswd",
  "pkPasswdEnv",
  "pkPasswdFile",
] as const;
const hostFields = ["sudoPasswd", "sudoPasswdEnv", "sudoPasswdFile", "bastion", "hostKeyPolicy", "knownHosts"] as const;

type Fields<Names extends readonly string[]> = Record<Names[number], Field>;

/** An empty field inherits its value. `encrypted` applies only to the password in the same section. */
function readCredentials(
  ssh: Fields<typeof credentialFields>,
  inherited: Login,
  local: LocalSource | undefined,
): Login {
  const user = ssh.user.text();
  if (/^-|[\s:\p{C}]/u.test(user)) {
    ssh.user.error("INVALID_USER", "is not a user name", "write it without spaces, colons or a leading `-`");
  }
  const password = readSecret({ text: ssh.passwd, env: ssh.passwdEnv, file: ssh.passwdFile }, local);
  const passphrase = readSecret({ text: ssh.pkPasswd, env: ssh.pkPasswdEnv, file: ssh.pkPasswdFile }, local);
  const key = ssh.pkEnv.given
    ? { keyPath: "", privateKey: readSecret({ text: ssh.pk, env: ssh.pkEnv }, local) }
    : { keyPath: readPath(ssh.pk), privateKey: "" };
  return {
    ...inherited,
    ...((key.keyPath || key.privateKey) && key),
    user: user || inherited.user,
    port: ssh.port.port() ?? inherited.port,
    password: plainPassword(password, ssh.encrypted.flag(false), ssh.passwd) || inherited.password,
    keyPassphrase: passphrase || inherited.keyPassphrase,
  };
}

function readJump(field: Field): Login | undefined {
  const text = field.requiredText(JUMP_ADVICE);
  const jump = parseJump(text);
  // The text is not quoted, since a password may stand before an `@`.
  if (text && !jump) field.error("INVALID_BASTION", "is not a host", JUMP_ADVICE);
  return jump;
}

function readBastions(field: Field, local: LocalSource | undefined): Pick<Login, "bastions" | "direct"> {
  if (field.scalar === "none") return { bastions: [], direct: true };
  const items = field.node?.kind === "map" ? [field] : field.list();
  if (items.length > maxBastions) field.error("INVALID_BASTION", `has more than ${maxBastions}`, "use fewer");
  const bastions = items.slice(0, maxBastions).flatMap((item) => {
    if (item.node?.kind !== "map") return readJump(item) ?? [];
    const fields = item.section(["host", ...credentialFields], { secret: true });
    return readCredentials(fields, readJump(fields.host) ?? emptyLogin(), local);
  });
  return { bastions, direct: bastions.length === 0 };
}

function readStrictness(field: Field): boolean | undefined {
  const policies = ["trust-on-first-use", "strict"];
  const text = field.text();
  const policy = findIgnoringCase(text, policies);
  if (text && !policy) field.error("INVALID_HOST_KEY_POLICY", `${show(text)} is unknown`, suggest(text, policies));
  return policy ? policy === "strict" : undefined;
}

function readFields(
  ssh: Fields<typeof credentialFields> & Fields<typeof hostFields>,
  inherited: Login,
  local: LocalSource | undefined,
): Login {
  const sudoPassword = readSecret({ text: ssh.sudoPasswd, env: ssh.sudoPasswdEnv, file: ssh.sudoPasswdFile }, local);
  const knownHostsPath = readPath(ssh.knownHosts);
  const strictHostKeys = readStrictness(ssh.hostKeyPolicy) ?? (knownHostsPath !== "" || inherited.strictHostKeys);
  if (knownHostsPath && !strictHostKeys) {
    ssh.knownHosts.warn("NO_EFFECT", "has no effect with trust on first use", "write `hostKeyPolicy: strict`");
  }
  return {
    ...readCredentials(ssh, inherited, local),
    ...(ssh.bastion.given && readBastions(ssh.bastion, local)),
    sudoPassword: sudoPassword || inherited.sudoPassword,
    strictHostKeys,
    knownHostsPath: knownHostsPath || inherited.knownHostsPath,
  };
}

/** Returns the login as it is written, without defaults. */
export function readHostLogin(field: Field, inherited: Login, local: LocalSource | undefined): Login {
  return readFields(field.section([...credentialFields, ...hostFields], { secret: true }), inherited, local);
}

export function readClusterLogin(field: Field, local: LocalSource | undefined): { login: Login; configPath: string } {
  const ssh = field.section([...credentialFields, ...hostFields, "config"], { secret: true });
  return { login: readFields(ssh, emptyLogin(), local), configPath: readPath(ssh.config) };
}

// This key is part of sealer's file format and the same for everyone, so it only obscures a password.
const sealerKey = Buffer.from("ZU9WbzRMVXRQZ2pzTGowR2hNWUpIZjRkWld4aWVRWko=", "base64");

function decrypt(text: string): string | undefined {
  const bytes = Buffer.from(text, "base64");
  if (bytes.toString("base64") !== text) return undefined;
  try {
    const cipher = createDecipheriv("aes-256-cbc", sealerKey, sealerKey.subarray(0, 16));
    const plain = Buffer.concat([cipher.update(bytes), cipher.final()]);
    return plain.includes(0) ? undefined : new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(plain);
  } catch {
    return undefined;
  }
}

function plainPassword(text: string, encrypted: boolean, field: Field): string {
  if (!text) return "";
  const decrypted = decrypt(text);
  if (!encrypted) {
    const next = "if it is encrypted, add `encrypted: true` beside it";
    if (decrypted) field.warn("LOOKS_ENCRYPTED", "looks encrypted by sealer, but is used as typed", next);
    return text;
  }
  if (decrypted === undefined) {
    field.error(
      "BAD_ENCRYPTED_PASSWORD",
      "is marked as encrypted but cannot be decrypted",
      "write the plain password and remove `encrypted: true`",
    );
  }
  return decrypted ?? "";
}
