import type { X509Certificate } from "node:crypto";
import { distinctNames, namesIn } from "../../../lib/certificates/names.js";
import { loadX509, namesExtension, signerOf, validFor } from "../../../lib/certificates/x509.js";
import type { CertificateAuthority } from "../../../lib/contracts/types.js";

const SUBJECT_ALTERNATIVE_NAME = "2.5.29.17";

/** The same subject, key and uses, for a new term. kubeadm's own renewal cannot add names, nor before 1.31 set the term. */
export async function reissue(
  old: X509Certificate,
  authority: CertificateAuthority,
  { lifetimeSeconds, moreNames }: { lifetimeSeconds: number; moreNames: string[] },
): Promise<string> {
  const x509 = await loadX509();
  const { subjectName, issuerName, publicKey, extensions } = new x509.X509Certificate(old.toString());
  const withMoreNames = [
    ...extensions.filter(({ type }) => type !== SUBJECT_ALTERNATIVE_NAME),
    namesExtension(x509, distinctNames([...namesIn(old), ...moreNames])),
  ];
  const certificate = await x509.X509CertificateGenerator.create({
    subject: subjectName,
    issuer: issuerName,
    publicKey,
    extensions: moreNames.length > 0 ? withMoreNames : extensions,
    ...(await signerOf(authority.key)),
    ...validFor(lifetimeSeconds),
  });
  return `${certificate.toString("pem")}\n`;
}
