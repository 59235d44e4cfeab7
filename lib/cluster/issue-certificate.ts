import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import type { Extension, JsonGeneralName } from "@peculiar/x509";
import type { CertificateAuthority } from "../contracts/types.js";
import { LONGEST_LIFETIME_SECONDS } from "./certificates.js";

export type X509 = typeof import("@peculiar/x509");

export interface Signer {
  signingKey: webcrypto.CryptoKey;
  signingAlgorithm: { name: string; hash: string };
}

const CURVES: Record<string, string> = { prime256v1: "P-256", secp384r1: "P-384", secp521r1: "P-521" };
// Certificates are backdated for hosts whose clocks are behind this machine's.
const BACKDATED_MS = 86_400_000;

/** The library is loaded on demand, because most commands issue no certificate. */
export async function loadX509(): Promise<X509> {
  await import("reflect-metadata");
  return import("@peculiar/x509");
}

export function validFor(seconds: number): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - BACKDATED_MS), notAfter: new Date(Date.now() + seconds * 1000) };
}

/** Takes an RSA or ECDSA private key in PEM. */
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

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" } as const;

const newKeys = (): Promise<webcrypto.CryptoKeyPair> =>
  webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
const pemOf = (key: webcrypto.CryptoKey): string =>
  KeyObject.from(key).export({ type: "pkcs8", format: "pem" }).toString();

export async function createAuthority(commonName: string, organisation: string): Promise<CertificateAuthority> {
  const [x509, keys] = await Promise.all([loadX509(), newKeys()]);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: [{ CN: [commonName] }, { O: [organisation] }],
    keys,
    signingAlgorithm: ALGORITHM,
    ...validFor(LONGEST_LIFETIME_SECONDS),
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { certificate: `${certificate.toString("pem")}\n`, key: pemOf(keys.privateKey) };
}

export interface CertificateRequest {
  commonName: string;
  /** DNS names and addresses. A certificate that has any is a server certificate. */
  names: string[];
  isClient?: boolean;
  organisation?: string;
  lifetimeSeconds: number;
}

export async function issueCertificate(
  authority: CertificateAuthority,
  { commonName, organisation, names, isClient, lifetimeSeconds }: CertificateRequest,
): Promise<{ certificate: string; key: string }> {
  const [x509, keys] = await Promise.all([loadX509(), newKeys()]);
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const issuer = new x509.X509Certificate(authority.certificate);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: new x509.Name([
      ...(organisation ? [{ O: [{ utf8String: organisation }] }] : []),
      { CN: [{ utf8String: commonName }] },
    ]),
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    ...(await signerOf(authority.key)),
    ...validFor(lifetimeSeconds),
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([
        ...(names.length > 0 ? [serverAuth] : []),
        ...(isClient ? [clientAuth] : []),
      ]),
      ...(names.length > 0 ? [namesExtension(x509, names)] : []),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return { certificate: `${certificate.toString("pem")}\n`, key: pemOf(keys.privateKey) };
}
