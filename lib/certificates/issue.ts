import { KeyObject, webcrypto } from "node:crypto";
import type { CertificateAuthority } from "../contracts/types.js";
import { LONGEST_LIFETIME_SECONDS } from "./lifetime.js";
import { loadX509, namesExtension, signerOf, validFor } from "./x509.js";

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
  /** DNS names and addresses, which make it a server's. */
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
