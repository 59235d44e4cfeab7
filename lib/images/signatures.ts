import { createPublicKey, type KeyObject, sign, verify } from "node:crypto";
import type { ImageSignature } from "../contracts/types.js";
import { sha256 } from "../digest.js";
import { badInput, type SlipwayError } from "../errors.js";

// A signature is in cosign's simple signing format: a JSON payload that names the image's digest, and a signature of
// that payload. The digest covers the manifests, and through them every byte of every layer.

const PAYLOAD_TYPE = "cosign container image signature";
const SHORTEST_RSA_BITS = 2048;

/** With these limits, an image's signatures fit in one record. */
export const SIGNATURES_KEPT = 32;
export const LONGEST_PAYLOAD_BYTES = 8192;
const LONGEST_SIGNATURE = 2048;

export const badKey = (file: string, message: string, next: string): SlipwayError =>
  badInput({ code: "INVALID_KEY", file, message, next });

export function requireSupported(key: KeyObject, file: string): KeyObject {
  const { namedCurve, modulusLength = 0 } = key.asymmetricKeyDetails ?? {};
  const type = key.asymmetricKeyType;
  if (type === "ed25519" || namedCurve === "prime256v1" || (type === "rsa" && modulusLength >= SHORTEST_RSA_BITS))
    return key;
  const next = `use ECDSA on P-256, Ed25519, or RSA of at least ${SHORTEST_RSA_BITS} bits`;
  throw badKey(file, "this kind of key is not supported for signatures", next);
}

/** Returns the public keys in a text, without whatever else it holds. A block that was cut off stays, and is refused later. */
export const publicBlocksIn = (text: string): string[] =>
  text.match(/^-----BEGIN PUBLIC KEY-----[^-]*(-----END PUBLIC KEY-----)?/gm) ?? [];

/** Reads one or more public keys in PEM. `file` names their source in errors. */
export function parsePublicKeys(text: string, file: string): KeyObject[] {
  const next = "give public keys in PEM, as in cosign.pub or from `openssl pkey -pubout`, one after the other";
  const blocks = publicBlocksIn(text);
  if (blocks.length === 0) throw badKey(file, "no public key was found", next);
  const parse = (block: string, index: number): KeyObject => {
    try {
      return createPublicKey(block);
    } catch {
      throw badKey(file, `public key number ${index + 1} is damaged`, next);
    }
  };
  return blocks.map((block, index) => requireSupported(parse(block, index), file));
}

/** The SHA-256 of the public key in DER. */
export const fingerprintOf = (key: KeyObject): string =>
  `sha256:${sha256((key.type === "private" ? createPublicKey(key) : key).export({ type: "spki", format: "der" }))}`;

/** Ed25519 hashes the message by itself. */
const hashFor = ({ asymmetricKeyType }: KeyObject): string | null =>
  asymmetricKeyType === "ed25519" ? null : "sha256";

/** The name is for people to read. As with cosign, it is not checked, since an image is renamed on its way to a site. */
export function signImage(key: KeyObject, { name, digest }: { name: string; digest: string }): ImageSignature {
  const critical = {
    identity: { "docker-reference": name },
    image: { "docker-manifest-digest": digest },
    type: PAYLOAD_TYPE,
  };
  const payload = JSON.stringify({ critical, optional: null });
  return { payload, signature: sign(hashFor(key), Buffer.from(payload), key).toString("base64") };
}

/** Whether this is a well-formed signature for the image, whoever made it. */
export function isSignatureFor(digest: string, given: unknown): given is ImageSignature {
  const { payload, signature } = (given ?? {}) as Record<string, unknown>;
  if (typeof payload !== "string" || Buffer.byteLength(payload) > LONGEST_PAYLOAD_BYTES) return false;
  if (typeof signature !== "string" || signature.length > LONGEST_SIGNATURE) return false;
  if (!/^[A-Za-z\d+/]+={0,2}$/.test(signature)) return false;
  try {
    const { type, image } = JSON.parse(payload).critical;
    // cosign writes the first spelling, and its specification has the second.
    return type === PAYLOAD_TYPE && (image["docker-manifest-digest"] ?? image["Docker-manifest-digest"]) === digest;
  } catch {
    return false;
  }
}

export function isSignedBy(key: KeyObject, digest: string, given: ImageSignature): boolean {
  if (!isSignatureFor(digest, given)) return false;
  return verify(hashFor(key), Buffer.from(given.payload), key, Buffer.from(given.signature, "base64"));
}

/** Returns those of the keys that have signed the image. */
export const signersAmong = (keys: KeyObject[], digest: string, signatures: ImageSignature[]): KeyObject[] =>
  keys.filter((key) => signatures.some((signature) => isSignedBy(key, digest, signature)));
