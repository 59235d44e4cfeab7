import { createPrivateKey, type KeyObject, scryptSync } from "node:crypto";
import { secretbox } from "@noble/ciphers/salsa.js";
import { badKey, requireSupported } from "../../lib/images/signatures.js";
import { readLocalFile, readPassphraseFile } from "../arguments/local-files.js";
import { ask, hasTerminal } from "../output/prompt.js";

const COSIGN_KEY: RegExp = /-----BEGIN ENCRYPTED (?:SIGSTORE|COSIGN) PRIVATE KEY-----([^-]*)-----END/;
/** cosign's strongest setting for scrypt needs 128 MiB. */
const SCRYPT_MEMORY_BYTES: number = 256 * 1024 * 1024;

/** cosign seals a PKCS #8 key in a NaCl secretbox, whose own key comes from the passphrase by scrypt. */
function openCosignKey(body: string, passphrase: string): KeyObject {
  const bytesOf = (base64: string): Buffer => Buffer.from(base64, "base64");
  const { kdf, cipher, ciphertext } = JSON.parse(bytesOf(body).toString());
  const { N, r, p } = kdf.params;
  const boxKey = scryptSync(passphrase, bytesOf(kdf.salt), 32, { N, r, p, maxmem: SCRYPT_MEMORY_BYTES });
  const key = Buffer.from(secretbox(boxKey, bytesOf(cipher.nonce)).open(bytesOf(ciphertext)));
  return createPrivateKey({ key, type: "pkcs8", format: "der" });
}

async function passphraseOf(passphraseFile: string | undefined): Promise<string> {
  if (passphraseFile) return readPassphraseFile(passphraseFile);
  return process.env.COSIGN_PASSWORD ?? (hasTerminal() ? ask("The key's passphrase: ", { hidden: true }) : "");
}

/** Reads a private key as cosign or openssl writes it. The key never leaves this process. */
export async function readSigningKey(file: string, passphraseFile: string | undefined): Promise<KeyObject> {
  const text = readLocalFile(file);
  const isEncrypted = /^(-----BEGIN |Proc-Type: 4,)ENCRYPTED/m.test(text);
  const passphrase = isEncrypted ? await passphraseOf(passphraseFile) : "";
  const [, cosignBody] = COSIGN_KEY.exec(text) ?? [];
  let key: KeyObject;
  try {
    key = cosignBody ? openCosignKey(cosignBody, passphrase) : createPrivateKey({ key: text, passphrase });
  } catch {
    // A parser's own message could quote the key.
    if (isEncrypted)
      throw badKey(file, "the passphrase is missing or wrong, or the key is damaged", "add --passphrase-file FILE");
    const next = "make one with `cosign generate-key-pair` or `openssl genpkey`, and give its private half";
    throw badKey(file, "this is not a private key in PEM", next);
  }
  return requireSupported(key, file);
}
