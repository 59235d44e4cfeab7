import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import type { Certificate, Recipe, RegistrySpec } from "../contracts/types.js";
import { API_NAME } from "./endpoints.js";

const spelled = (name: string): string => (isIP(name) ? ipaddr.parse(name).toString() : name.toLowerCase());

/** Normalises the spelling of names and addresses, and removes duplicates. */
export const distinctNames = (names: string[]): string[] => [...new Set(names.filter(Boolean).map(spelled))];

export const namesMissingFrom = (present: string[], wanted: string[]): string[] =>
  distinctNames(wanted).filter((name) => !distinctNames(present).includes(name));

export function namesIn({ subjectAltName = "" }: X509Certificate): string[] {
  return distinctNames(
    subjectAltName.split(", ").flatMap((entry) => /^(?:DNS|IP Address):(.+)$/.exec(entry)?.[1] ?? []),
  );
}

/** Returns the API server's names that the Clusterfile and the image ask for. */
export function requestedNames({ env, kubeadmDocuments }: Recipe): string[] {
  const { apiServer } = JSON.parse(kubeadmDocuments.ClusterConfiguration ?? "{}");
  const given: unknown[] = [...(env.CertSANs ?? "").split(","), ...(apiServer?.certSANs ?? [])];
  return distinctNames(given.map((name) => String(name ?? "").trim()));
}

/** Returns the names that every API server's certificate needs, beside those that kubeadm adds by itself. */
export const apiServerNames = (recipe: Recipe): string[] =>
  distinctNames(["127.0.0.1", API_NAME, ...requestedNames(recipe)]);

export function replicaNames(registry: RegistrySpec, address: string): string[] {
  return distinctNames([registry.domain, address, ...registry.certificateNames, ...registry.certificateAddresses]);
}

export const hasOwnAuthority = ({ external, insecure }: RegistrySpec): boolean => !external && !insecure;

export const CERTIFICATES_SCRIPT = "lib/hosts/scripts/certificates.sh";

export interface FoundCertificate {
  name: string;
  path: string;
  certificate: X509Certificate;
}

const DAY_MS = 86_400_000;

/** Parses the output of `print_certificates`. A file that holds no certificate is left out. */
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
