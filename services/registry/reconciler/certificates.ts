import { KeyObject, webcrypto } from "node:crypto";
import { LONGEST_LIFETIME_SECONDS } from "../../../lib/certificates/lifetime.js";
import { loadX509, namesExtension, signerOf, validFor } from "../../../lib/certificates/x509.js";
import type { CertificateAuthority } from "../../../lib/contracts/types.js";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" } as const;

const newKeys = (): Promise<webcrypto.CryptoKeyPair> =>
  webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
const pemOf = (key: webcrypto.CryptoKey): string =>
  KeyObject.from(key).export({ type: "pkcs8", format: "pem" }).toString();

export async function createAuthority(cluster: string): Promise<CertificateAuthority> {
  const [x509, keys] = await Promise.all([loadX509(), newKeys()]);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: [{ CN: ["Slipway registry CA"] }, { O: [cluster] }],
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

/** A server certificate for these DNS names and addresses. */
export async function issueCertificate(
  authority: CertificateAuthority,
  names: string[],
  lifetimeSeconds: number,
): Promise<{ certificate: string; key: string }> {
  const [x509, keys] = await Promise.all([loadX509(), newKeys()]);
  const issuer = new x509.X509Certificate(authority.certificate);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: [{ CN: ["Slipway registry"] }],
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    ...(await signerOf(authority.key)),
    ...validFor(lifetimeSeconds),
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      namesExtension(x509, names),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return { certificate: `${certificate.toString("pem")}\n`, key: pemOf(keys.privateKey) };
}
