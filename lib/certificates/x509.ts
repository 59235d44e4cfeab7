import { createPrivateKey, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import type { Extension, JsonGeneralName } from "@peculiar/x509";

export type X509 = typeof import("@peculiar/x509");

export interface Signer {
  signingKey: webcrypto.CryptoKey;
  signingAlgorithm: { name: string; hash: string };
}

const CURVES: Record<string, string> = { prime256v1: "P-256", secp384r1: "P-384", secp521r1: "P-521" };
// For hosts whose clocks are behind ours.
const BACKDATED_MS = 86_400_000;

/** Loaded late: most commands make no certificate. */
export async function loadX509(): Promise<X509> {
  await import("reflect-metadata");
  return import("@peculiar/x509");
}

export function validFor(seconds: number): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - BACKDATED_MS), notAfter: new Date(Date.now() + seconds * 1000) };
}

/** From an RSA or ECDSA key in PEM. */
export async function signerOf(pem: string): Promise<Signer> {
  const key = createPrivateKey(pem);
  const curve = key.asymmetricKeyDetails?.namedCurve;
  const kind = curve ? { name: "ECDSA", namedCurve: CURVES[curve] } : { name: "RSASSA-PKCS1-v1_5" };
  const signingAlgorithm = { ...kind, hash: "SHA-256" };
  const der = key.export({ type: "pkcs8", format: "der" });
  const signingKey = await webcrypto.subtle.importKey("pkcs8", der, signingAlgorithm, false, ["sign"]);
  return { signingKey, signingAlgorithm };
}

export function namesExtension(x509: X509, names: string[]): Extension {
  const entries = names.map((value): JsonGeneralName => ({ type: isIP(value) ? "ip" : "dns", value }));
  return new x509.SubjectAlternativeNameExtension(entries);
}
