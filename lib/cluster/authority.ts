// The cluster's CA, which is /etc/kubernetes/pki/ca.crt. etcd, the front proxy and the registry have CAs of their own.
import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import type { CertificateAuthority, ObservedAuthority } from "../contracts/types.js";
import { sha256 } from "../digest.js";
import { required } from "../errors.js";
import { DUE_DAYS } from "./certificates.js";

export const CA_FILE = "/etc/kubernetes/pki/ca.crt";
export const CA_KEY_FILE = "/etc/kubernetes/pki/ca.key";
/** A host of a cluster whose CA has been rotated keeps the first one here, which identifies the cluster to a backup. */
export const FIRST_CA_FILE = "/etc/kubernetes/slipway-first-ca.crt";

/** The stages of a rotation, in their order. Hosts store these names. */
export const CA_STAGES = ["trust", "switch", "finish"] as const;
export type CaStage = (typeof CA_STAGES)[number];

export const isCaStage = (name: string): name is CaStage => CA_STAGES.some((stage) => stage === name);

/** Counts the stages up to and including this one. Any other text counts as none. */
export const stagesUpTo = (name: string): number => (isCaStage(name) ? CA_STAGES.indexOf(name) + 1 : 0);

const PEM_CERTIFICATE: RegExp = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

/** Returns the certificates in PEM text, or none if any of them is damaged. */
export function certificatesIn(text: string): X509Certificate[] {
  try {
    const found = (text.match(PEM_CERTIFICATE) ?? []).map((pem) => new X509Certificate(pem));
    return found.length === text.split("-----BEGIN CERTIFICATE-----").length - 1 ? found : [];
  } catch {
    return [];
  }
}

/** An intermediate and its self-signed copy have the same id. A CA that was renewed with its old key has another. */
export function authorityId({ publicKey, validTo }: X509Certificate): string {
  return sha256(`${publicKey.export({ type: "spki", format: "pem" })}${validTo}`).slice(0, 24);
}

export const isSelfSigned = (certificate: X509Certificate): boolean =>
  certificate.subject === certificate.issuer && certificate.verify(certificate.publicKey);

/** During a rotation, ca.crt has two certificates. This keeps the one that belongs to the key. */
export function signingAuthority({ certificate, key }: CertificateAuthority): CertificateAuthority {
  const own = certificatesIn(certificate).find((each) => each.checkPrivateKey(createPrivateKey(key)));
  return { certificate: required(own, "the certificate of the CA's key").toString(), key };
}

/** Says which CA this is, in words for a plan. */
export const describeAuthority = ({ subject, validTo }: X509Certificate): string =>
  `${(subject ?? "a CA with no name").replaceAll("\n", ", ")}, valid until ${new Date(validTo).toISOString().slice(0, 10)}`;

/** What is wrong with a CA that a user gives. `what` follows the name of the field or the flag. */
export interface AuthorityFault {
  of: "certificate" | "key";
  code: "INVALID_CA" | "CA_DATES";
  what: string;
  next: string;
}

const SMALLEST_RSA_BITS = 2048;
const CURVES: string[] = ["prime256v1", "secp384r1", "secp521r1"];
const [SERVER_AUTH, CLIENT_AUTH, ANY_USAGE] = ["1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2", "2.5.29.37.0"];
/** The extension's id in DER. Node's certificates do not list their extensions. */
const NAME_CONSTRAINTS: Buffer = Buffer.from("0603551d1e", "hex");

const invalid = (of: AuthorityFault["of"], what: string, next: string): AuthorityFault[] => [
  { of, code: "INVALID_CA", what, next },
];

function abilityFaults(own: X509Certificate): AuthorityFault[] {
  if (!own.ca) {
    const next = "give a certificate with basicConstraints CA:TRUE and the key usage keyCertSign";
    return invalid("certificate", "does not begin with the certificate of a CA", next);
  }
  const usages = own.keyUsage ?? [ANY_USAGE];
  if (!usages.includes(ANY_USAGE) && ![SERVER_AUTH, CLIENT_AUTH].every((usage) => usages.includes(usage))) {
    const next = "have it issued with both serverAuth and clientAuth, or with no extended key usage";
    return invalid("certificate", "may not sign both server and client certificates", next);
  }
  if (!own.raw.includes(NAME_CONSTRAINTS)) return [];
  const what = "has name constraints, and a cluster needs names such as `kubernetes` and the address of every node";
  return invalid("certificate", what, "have it issued without them");
}

function keyFaults([own, ...chain]: [X509Certificate, ...X509Certificate[]], pem: string): AuthorityFault[] {
  if (pem.includes("ENCRYPTED"))
    return invalid("key", "is protected by a passphrase", "decrypt it with `openssl pkey`; masters keep it as it is");
  let key: KeyObject;
  try {
    key = createPrivateKey(pem);
  } catch {
    return invalid("key", "is not a private key in PEM", "give the text that starts with BEGIN and PRIVATE KEY");
  }
  const { modulusLength = 0, namedCurve = "" } = key.asymmetricKeyDetails ?? {};
  if (!(key.asymmetricKeyType === "rsa" && modulusLength >= SMALLEST_RSA_BITS) && !CURVES.includes(namedCurve)) {
    const next = `use RSA with at least ${SMALLEST_RSA_BITS} bits, or ECDSA with P-256, P-384 or P-521`;
    return invalid("key", "is of a kind that Kubernetes cannot sign with safely", next);
  }
  if (own.checkPrivateKey(key)) return [];
  return chain.some((each) => each.checkPrivateKey(key))
    ? invalid("certificate", "does not begin with the key's certificate", "put that first, and its issuers after it")
    : invalid("key", "does not belong to the CA's certificate", "give the key that the certificate was made for");
}

function chainFaults(chain: X509Certificate[]): AuthorityFault[] {
  return chain.slice(0, -1).flatMap((certificate, index) => {
    const issuer = required(chain[index + 1], "the issuer");
    if (issuer.ca && certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey)) return [];
    const what = `is not a chain: certificate ${index + 1} was not issued by certificate ${index + 2}`;
    return invalid("certificate", what, "put each certificate's issuer after it, or give the first one alone");
  });
}

function dateFaults(chain: X509Certificate[], now: number): AuthorityFault[] {
  return chain.flatMap((certificate, index): AuthorityFault[] => {
    const [from, until] = [new Date(certificate.validFrom), new Date(certificate.validTo)];
    const fault = (when: string, next: string): AuthorityFault[] => [
      { of: "certificate", code: "CA_DATES", what: `has ${index === 0 ? "a CA" : "an issuer"} that ${when}`, next },
    ];
    if (from.getTime() > now) return fault(`is not valid before ${from.toISOString()}`, "wait, or check the clock");
    if (until.getTime() - now >= DUE_DAYS * 86_400_000) return [];
    const when = `${until.getTime() < now ? "expired" : "expires"} at ${until.toISOString()}`;
    return fault(when, `give one with at least ${DUE_DAYS} days left, since the cluster stops working when it expires`);
  });
}

/** Checks a CA's certificate, which its issuers may follow, and its key. No message quotes the key. */
export function authorityFaults({ certificate, key }: CertificateAuthority, now: number): AuthorityFault[] {
  if (certificate.includes("PRIVATE KEY"))
    return invalid("certificate", "holds a private key", "keep the certificates and the key in separate files");
  const [own, ...issuers] = certificatesIn(certificate);
  if (!own) return invalid("certificate", "is not a certificate in PEM", "convert it with `openssl x509 -outform PEM`");
  const chain: [X509Certificate, ...X509Certificate[]] = [own, ...issuers];
  return [...abilityFaults(own), ...keyFaults(chain, key), ...chainFaults(chain), ...dateFaults(chain, now)];
}

/** Parses the output of `print_authority_facts`. `one` returns the value of a line by its name. */
export function parseAuthorityFacts(one: (name: string) => string): ObservedAuthority | undefined {
  const read = (name: string): X509Certificate[] => certificatesIn(Buffer.from(one(name), "base64").toString());
  const [trusted, [first], [former], [next]] = [read("ca"), read("first-ca"), read("old-ca"), read("new-ca")];
  if (trusted.length === 0) return undefined;
  const [ownStageFor = "", ownStage = ""] = one("ca-own-stage").split(" ");
  return {
    trusted: trusted.map(authorityId),
    firstFingerprint: first?.fingerprint256 ?? "",
    hasKey: one("ca-key") !== "",
    hasExpired: Date.parse((former ?? trusted[0])?.validTo ?? "") < Date.now(),
    next: next ? authorityId(next) : "",
    completedStage: one("ca-completed-stage"),
    ownStage,
    ownStageFor,
  };
}
