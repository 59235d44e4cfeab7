import { X509Certificate } from "node:crypto";
import type { Certificate } from "../contracts/types.js";
import { namesIn } from "./names.js";

export const CERTIFICATES_SCRIPT = "lib/certificates/certificates.sh";

export interface FoundCertificate {
  name: string;
  path: string;
  certificate: X509Certificate;
}

const DAY_MS = 86_400_000;

/** From what `print_certificates` prints. A file that holds no certificate is left out. */
export function parseCertificates(output: string): FoundCertificate[] {
  return [...output.matchAll(/^certificate=(\S+) (\S+) (.+)$/gm)].flatMap(([, name = "", data = "", path = ""]) => {
    try {
      return { name, path, certificate: new X509Certificate(Buffer.from(data, "base64")) };
    } catch {
      return [];
    }
  });
}

export function describeCertificate(host: string, { name, certificate }: FoundCertificate): Certificate {
  const expiry = new Date(certificate.validTo);
  return {
    host,
    name,
    expiresAt: expiry.toISOString(),
    daysLeft: Math.floor((expiry.getTime() - Date.now()) / DAY_MS),
    authority: certificate.ca,
    names: namesIn(certificate),
    fingerprint: certificate.fingerprint256,
  };
}
