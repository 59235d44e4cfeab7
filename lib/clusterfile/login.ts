import { createDecipheriv } from "node:crypto";
import type { Login } from "../contracts/generated/slipway/v1/clusterfile.js";
import type { Field } from "./field.js";

export const defaultLogin: Readonly<Login> = {
  user: "root",
  port: 22,
  password: "",
  keyPath: "",
  privateKey: "",
  keyPassphrase: "",
};

/** Each empty field inherits. `encrypted` speaks only for the password beside it. */
export function readLogin(field: Field, inherited: Login): Login {
  const ssh = field.section(["user", "port", "passwd", "pk", "pkPasswd", "encrypted"], { secret: true });
  const user = ssh.user.text();
  if (/^-|[\s:\p{C}]/u.test(user)) {
    ssh.user.error("INVALID_USER", "is not a user name", "write it without spaces, colons or a leading `-`");
  }
  return {
    user: user || inherited.user,
    port: ssh.port.port() ?? inherited.port,
    password: readPassword(ssh.passwd, ssh.encrypted.flag(false)) || inherited.password,
    keyPath: readKeyPath(ssh.pk) || inherited.keyPath,
    privateKey: "",
    keyPassphrase: ssh.pkPasswd.text() || inherited.keyPassphrase,
  };
}

/** Paths show up in messages, so a key pasted in the path's place must go no further. */
function readKeyPath(field: Field): string {
  const path = field.text();
  if (!/\p{Cc}|PRIVATE KEY/u.test(path)) return path;
  field.error("INVALID_PATH", "is not the path of a file", "save the key to a file and give its path");
  return "";
}

function readPassword(field: Field, encrypted: boolean): string {
  const text = field.text();
  if (!text) return "";
  const decrypted = decrypt(text);
  if (!encrypted) {
    if (decrypted)
      field.warn(
        "LOOKS_ENCRYPTED",
        "looks encrypted by sealer, but is used as typed",
        "if it is encrypted, add `encrypted: true` beside it",
      );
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

// Part of sealer's file format and the same for everyone: it hides a password from a glance, no more.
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
