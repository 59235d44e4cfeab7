import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes } from "node:crypto";
import { join } from "node:path";
import { FORMAT_VERSION, readable } from "../contracts/format-version.js";
import { failed } from "../errors/slipway-error.js";
import { readOrCreate } from "../files/read-or-create.js";

interface KeyFile {
  version: number;
  /** The first seals; all open. */
  keys: { id: string; secret: string }[];
}

interface Key {
  id: Buffer;
  cipher: Buffer;
  mac: Buffer;
}

const ID_BYTES = 8;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const HEADER_BYTES: number = 1 + ID_BYTES + NONCE_BYTES;

function newKeyFile(): string {
  const key = { id: randomBytes(ID_BYTES).toString("hex"), secret: randomBytes(32).toString("base64") };
  return JSON.stringify({ version: FORMAT_VERSION, keys: [key] } satisfies KeyFile);
}

function deriveKey({ id, secret }: KeyFile["keys"][number]): Key {
  const derive = (use: string): Buffer => Buffer.from(hkdfSync("sha256", Buffer.from(secret, "base64"), "", use, 32));
  return { id: Buffer.from(id, "hex"), cipher: derive("slipway cipher"), mac: derive("slipway mac") };
}

/** The pools' keys, kept in files and never in NATS. Sealed data is version, key id, nonce, AES-256-GCM text, tag. */
export class Keyring {
  private readonly loaded = new Map<string, [Key, ...Key[]]>();

  constructor(private readonly folder: string) {}

  seal(pool: string, plain: Uint8Array): Buffer {
    const [key] = this.keysOf(pool);
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", key.cipher, nonce);
    const body = [cipher.update(plain), cipher.final(), cipher.getAuthTag()];
    return Buffer.concat([Buffer.of(FORMAT_VERSION), key.id, nonce, ...body]);
  }

  open(pool: string, sealed: Uint8Array): Buffer {
    readable("an encrypted value", { version: sealed[0] ?? 0 });
    const key = this.keysOf(pool).find(({ id }) => id.equals(sealed.subarray(1, 1 + ID_BYTES)));
    if (!key) {
      throw failed({
        code: "WRONG_POOL_KEY",
        message: `a secret of the pool "${pool}" was encrypted under a key that ${this.fileOf(pool)} does not hold`,
        next: "give every service of the pool the same copy of that file",
      });
    }
    const decipher = createDecipheriv("aes-256-gcm", key.cipher, sealed.subarray(1 + ID_BYTES, HEADER_BYTES), {
      authTagLength: TAG_BYTES,
    });
    decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(sealed.subarray(HEADER_BYTES, -TAG_BYTES)), decipher.final()]);
  }

  /** A digest that tells nothing about a guessable content to anyone without the key. */
  sign(pool: string, purpose: string, content: string | Uint8Array): string {
    return createHmac("sha256", this.keysOf(pool)[0].mac).update(`${purpose}\0`).update(content).digest("hex");
  }

  private keysOf(pool: string): [Key, ...Key[]] {
    const known = this.loaded.get(pool);
    if (known) return known;
    const path = this.fileOf(pool);
    const [first, ...older] = readable(path, parseKeyFile(path)).keys.map(deriveKey);
    if (!first) throw damaged(path);
    this.loaded.set(pool, [first, ...older]);
    return [first, ...older];
  }

  private fileOf(pool: string): string {
    return join(this.folder, `${pool}.json`);
  }
}

function parseKeyFile(path: string): KeyFile {
  const text = readOrCreate(path, newKeyFile);
  try {
    return JSON.parse(text) as KeyFile;
  } catch {
    // The parser's own message would quote the key.
    throw damaged(path);
  }
}

function damaged(file: string): Error {
  return failed({
    code: "DAMAGED_POOL_KEY",
    file,
    message: "this is not a key file",
    next: "restore it from a backup",
  });
}
