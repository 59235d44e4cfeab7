import type { KeyObject } from "node:crypto";
import { readFileSync } from "node:fs";
import type { ImageSignature } from "../contracts/types.js";
import { messageOf, type ProblemFields } from "../errors.js";
import { decodeText } from "../files.js";
import { badKey, isSignatureFor, parsePublicKeys, publicBlocksIn, signersAmong } from "./signatures.js";

/** Lists of public keys. An image is trusted if a key of each list has signed it, so with no list every image is. */
export type Trust = KeyObject[][];

export const UNTRUSTED_IMAGE = "UNTRUSTED_IMAGE";
const KEYS_OF_A_CLIENT = 32;

export function readPublicKeys(file: string): KeyObject[] {
  let text: string;
  try {
    text = decodeText(readFileSync(file));
  } catch (error) {
    throw badKey(file, `the public keys cannot be read: ${messageOf(error)}`, "check the path and its permissions");
  }
  return parsePublicKeys(text, file);
}

/**
 * Returns what a client tells the server of its own `trustedKeys`. A file that cannot be read gives an empty text, so
 * that the server refuses every image, and calls that need none still work.
 */
export function keysToSend(file: string): string | undefined {
  if (!file) return undefined;
  try {
    return publicBlocksIn(decodeText(readFileSync(file))).join("\n");
  } catch {
    return "";
  }
}

/** A client's keys can only narrow what the server trusts. The file is read each time, so a removed key stops at once. */
export function trustOf({
  settings,
  callerKeys,
}: {
  settings: { trustedKeys: string };
  callerKeys?: string | undefined;
}): Trust {
  const own = settings.trustedKeys ? [readPublicKeys(settings.trustedKeys)] : [];
  if (callerKeys === undefined) return own;
  const source = "the client's trustedKeys";
  if (publicBlocksIn(callerKeys).length > KEYS_OF_A_CLIENT)
    throw badKey(source, `there are more than ${KEYS_OF_A_CLIENT} keys`, "remove those that are no longer in use");
  return [...own, parsePublicKeys(callerKeys, source)];
}

/** The orchestrator hands its keys to the registry service in this form. */
export const encodeTrust = (trust: Trust): string =>
  JSON.stringify(trust.map((keys) => keys.map((key) => key.export({ type: "spki", format: "pem" })).join("")));

export const decodeTrust = (text: string): Trust =>
  JSON.parse(text).map((keys: string) => parsePublicKeys(keys, "trustedKeys"));

/** Returns undefined for an image that is trusted. */
export function whyUntrusted(
  trust: Trust,
  { name, digest }: { name: string; digest: string },
  signatures: ImageSignature[],
): ProblemFields | undefined {
  if (trust.every((keys) => signersAmong(keys, digest, signatures).length > 0)) return undefined;
  const what =
    signatures.length === 0
      ? "is not signed"
      : signatures.some((each) => isSignatureFor(digest, each))
        ? "is not signed by any of the trusted keys"
        : "is not the one that was signed";
  return {
    code: UNTRUSTED_IMAGE,
    message: `the image ${name} (${digest}) ${what}`,
    next: "load or pull a copy that a trusted key has signed; sign an image of your own with `slipway image sign`",
  };
}
