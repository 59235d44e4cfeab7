import { generateKeyPairSync } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "./write-files.js";

/** A new pair of keys, and their files in a folder below `parent`. */
export function signingKeys(parent, type = "ec", options: object = { namedCurve: "P-256" }) {
  const { privateKey, publicKey } = generateKeyPairSync(type, options);
  const pem = publicKey.export({ type: "spki", format: "pem" });
  const files = { key: privateKey.export({ type: "pkcs8", format: "pem" }), pub: pem };
  const folder = writeFiles(mkdtempSync(join(parent, "keys-")), files);
  return { privateKey, publicKey, pem, key: join(folder, "key"), pub: join(folder, "pub") };
}
