import type { RecordSet } from "../bus/records.js";
import type { ImageSignature, ImageSignatures } from "../contracts/types.js";
import { isSignatureFor, isSignedBy, SIGNATURES_KEPT } from "../images/signatures.js";
import type { Trust } from "../images/trust.js";

/** Adds to an image's stored signatures. Any caller with the image can add some, so those of trusted keys are never pushed out. */
export function keepSignatures(
  stored: RecordSet<ImageSignatures>,
  digest: string,
  added: ImageSignature[],
  trust: Trust,
): Promise<void> {
  const fitting = added.filter((each) => isSignatureFor(digest, each));
  if (fitting.length === 0) return Promise.resolve();
  const rankOf = (signature: ImageSignature): number => {
    const list = trust.findIndex((keys) => keys.some((key) => isSignedBy(key, digest, signature)));
    return list < 0 ? trust.length : list;
  };
  return stored.update(digest, async (earlier) => {
    const all = [...fitting, ...(earlier?.signatures ?? [])];
    const distinct = new Map(all.map(({ payload, signature }) => [signature + payload, { payload, signature }]));
    const ranked = [...distinct.values()].map((signature) => ({ signature, rank: rankOf(signature) }));
    ranked.sort((a, b) => a.rank - b.rank);
    return { signatures: ranked.slice(0, SIGNATURES_KEPT).map(({ signature }) => signature) };
  });
}
