import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import type { Certificate, Recipe, RegistrySpec } from "../contracts/types.js";
import { parseDuration } from "../duration.js";
import { API_NAME } from "./endpoints.js";

export const DEFAULT_LIFETIME_SECONDS: number = 10 * 365 * 86_400;
/** Replacing a CA ends every kubeconfig, so it gets the longest lifetime there is. */
export const LONGEST_LIFETIME_SECONDS: number = 100 * 365 * 86_400;
const SHORTEST_LIFETIME_SECONDS = 60;

/** A certificate with fewer days left is reported as due for renewal. */
export const DUE_DAYS = 30;

export const LIFETIME_ADVICE = "write a time from 1m to 100y, such as 10y, 365d or 8760h";

export const isLifetime = (seconds: number): boolean =>
  seconds >= SHORTEST_LIFETIME_SECONDS && seconds <= LONGEST_LIFETIME_SECONDS;

/** Returns a lifetime in seconds. kubeadm's form, such as 8760h0m0s, is accepted too. */
export function parseLifetime(text: string): number | undefined {
  const seconds = parseDuration(text) ?? 0;
  return isLifetime(seconds) ? seconds : undefined;
}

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
export function requestedNames({ api, env, kubeadmDocuments }: Recipe): string[] {
  const { apiServer } = JSON.parse(kubeadmDocuments.ClusterConfiguration ?? "{}");
  const given: unknown[] = [...(env.CertSANs ?? "").split(","), ...(apiServer?.certSANs ?? []), api?.virtualIp];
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
