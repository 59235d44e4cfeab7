import type { ProblemFields } from "../errors.js";

const BECH32_ALPHABET = "qpzry9x8gf2tvdw0s3jn54khce6mua7l";
const BECH32_GENERATOR: number[] = [0x3b6a57b2, 0x26508e6d, 0x1ea119fa, 0x3d4233dd, 0x2a1462b3];
const PREFIX_CODES: number[] = [..."age"].map((letter) => letter.charCodeAt(0));

/** Checks the BIP 173 checksum. The age library does too, but is too slow to load whenever a Clusterfile is parsed. */
function hasValidChecksum(data: string): boolean {
  const values = [
    ...PREFIX_CODES.map((code) => code >> 5),
    0,
    ...PREFIX_CODES.map((code) => code & 31),
    ...[...data].map((letter) => BECH32_ALPHABET.indexOf(letter)),
  ];
  const step = (sum: number, value: number): number =>
    BECH32_GENERATOR.reduce(
      (next, term, bit) => ((sum >> (25 + bit)) & 1 ? next ^ term : next),
      ((sum & 0x1ffffff) << 5) ^ value,
    );
  return values.reduce(step, 1) === 1;
}

/**
 * Returns what is wrong with an age recipient, as the rest of a sentence. The text may be a private key, so it is never
 * quoted.
 */
export function recipientFault(text: string): string | undefined {
  if (/AGE-SECRET-KEY-/i.test(text)) return "is a private key, not a recipient";
  if (!new RegExp(`^age1[${BECH32_ALPHABET}]{58}$`).test(text)) return "is not an X25519 recipient of age";
  return hasValidChecksum(text.slice("age1".length)) ? undefined : "has a wrong checksum, so it is mistyped";
}

export const RECIPIENT_ADVICE = "give the public key that `age-keygen -y KEY-FILE` prints, which starts with age1";

export function recipientProblems(recipients: string[]): ProblemFields[] {
  return recipients.flatMap((recipient, index) => {
    const fault = recipientFault(recipient);
    const subject = recipients.length > 1 ? `recipient ${index + 1}` : "the recipient";
    return fault ? [{ code: "INVALID_RECIPIENT", message: `${subject} ${fault}`, next: RECIPIENT_ADVICE }] : [];
  });
}
