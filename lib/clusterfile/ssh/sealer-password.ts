import { createDecipheriv } from "node:crypto";
import type { Field } from "../field.js";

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

export function plainPassword(text: string, encrypted: boolean, field: Field): string {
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
