import { createPrivateKey } from "node:crypto";
import ssh2, { type ParsedKey } from "ssh2";

/** Cloud consoles issue PKCS #8 keys, which ssh2 cannot read, so they are converted to PKCS #1 or SEC 1. */
function inOlderForm(text: string, passphrase: string): string {
  if (!/BEGIN (ENCRYPTED )?PRIVATE KEY/.test(text)) return text;
  try {
    const key = createPrivateKey({ key: text, passphrase });
    return key.export({ format: "pem", type: key.asymmetricKeyType === "rsa" ? "pkcs1" : "sec1" }).toString();
  } catch {
    // ssh2 then reports that it cannot read the key.
    return text;
  }
}

export function parsePrivateKey(text: string, passphrase: string): ParsedKey | Error {
  const key = ssh2.utils.parseKey(inOlderForm(text, passphrase), passphrase);
  return key instanceof Error || key.isPrivateKey() ? key : new Error("it is a public key");
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

const sshStrings = (...values: (Buffer | string)[]): Buffer =>
  Buffer.concat(values.flatMap((value) => [uint32(value.length), Buffer.from(value)]));

/** ssh2 reads an Ed25519 key only in OpenSSH's own format, which PROTOCOL.key in OpenSSH's source describes. */
function inOpenSshForm(key: ParsedKey): string {
  const { d = "", x = "" } = createPrivateKey(key.getPrivatePEM()).export({ format: "jwk" });
  const [seed, point] = [Buffer.from(d, "base64url"), Buffer.from(x, "base64url")];
  const checkNumbers = Buffer.alloc(8);
  const padding = Buffer.of(1, 2, 3, 4, 5);
  const secret = Buffer.concat([checkNumbers, sshStrings(key.type, point, Buffer.concat([seed, point]), ""), padding]);
  const header = [Buffer.from("openssh-key-v1\0"), sshStrings("none", "none", ""), uint32(1)];
  const body = Buffer.concat([...header, sshStrings(key.getPublicSSH(), secret)]).toString("base64");
  return `-----BEGIN OPENSSH PRIVATE KEY-----\n${body}\n-----END OPENSSH PRIVATE KEY-----\n`;
}

/**
 * Returns the key without its passphrase. The key itself sets how many KDF rounds that takes, so this runs in a job
 * process.
 */
export function unlockKey(text: string, passphrase: string): string | Error {
  const key = parsePrivateKey(text, passphrase);
  if (key instanceof Error) return key;
  return key.type === "ssh-ed25519" ? inOpenSshForm(key) : key.getPrivatePEM();
}
