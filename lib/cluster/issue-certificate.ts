import { createPrivateKey, generateKeyPair, KeyObject, webcrypto, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { promisify } from "node:util";
import type { Extension, JsonGeneralName } from "@peculiar/x509";
import type { CertificateAuthority } from "../contracts/types.js";
import { isSelfSigned, signingAuthority } from "./authority.js";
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

export async function createAuthority(
  commonName: string,
  organisation: string,
  lifetimeSeconds: number = LONGEST_LIFETIME_SECONDS,
): Promise<CertificateAuthority> {
  const [x509, keys] = await Promise.all([loadX509(), newKeys()]);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: [{ CN: [commonName] }, { O: [organisation] }],
    keys,
    signingAlgorithm: ALGORITHM,
    ...validFor(lifetimeSeconds),
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { certificate: `${certificate.toString("pem")}\n`, key: pemOf(keys.privateKey) };
}

const publicKeyOf = (x509: X509, key: KeyObject): InstanceType<X509["PublicKey"]> =>
  new x509.PublicKey(key.export({ type: "spki", format: "pem" }).toString());

/** The extensions that say what a CA may sign, and the id by which its certificates name it. */
const ANCHOR_EXTENSIONS: string[] = ["2.5.29.19", "2.5.29.15", "2.5.29.37", "2.5.29.14"];

/**
 * Returns a user's CA as the cluster trusts it. Trusting an intermediate's root would let in every client certificate
 * under that root, and clients built on OpenSSL refuse an intermediate without its root. So an intermediate is replaced
 * by a self-signed copy with the same name, key and dates. What it signs is valid under both the copy and the original.
 */
export async function asTrustAnchor(given: CertificateAuthority): Promise<CertificateAuthority> {
  const { certificate } = signingAuthority(given);
  const key = createPrivateKey(given.key).export({ type: "pkcs8", format: "pem" }).toString();
  if (isSelfSigned(new X509Certificate(certificate))) return { certificate, key };
  const x509 = await loadX509();
  const { subjectName, publicKey, notBefore, notAfter, extensions } = new x509.X509Certificate(certificate);
  const copy = await x509.X509CertificateGenerator.create({
    ...{ subject: subjectName, issuer: subjectName, publicKey, notBefore, notAfter },
    ...(await signerOf(key)),
    extensions: extensions.filter(({ type }) => ANCHOR_EXTENSIONS.includes(type)),
  });
  return { certificate: `${copy.toString("pem")}\n`, key };
}

/** Makes a key of the same kind and size, so that kubeadm's `encryptionAlgorithm` still holds. */
export async function newKeyLike(old: KeyObject): Promise<{ publicKey: KeyObject; pem: string }> {
  const { namedCurve, modulusLength = 2048 } = old.asymmetricKeyDetails ?? {};
  const generate = promisify(generateKeyPair);
  const { publicKey, privateKey } = await (namedCurve
    ? generate("ec", { namedCurve })
    : generate("rsa", { modulusLength }));
  return { publicKey, pem: privateKey.export({ type: namedCurve ? "sec1" : "pkcs1", format: "pem" }).toString() };
}

/** Whom a certificate is for. */
export interface Identity {
  /** A name, or another certificate whose subject is copied. */
  subject: { commonName: string; organisation?: string | undefined } | X509Certificate;
  publicKey: KeyObject;
  /** DNS names and addresses. A certificate that has any is a server certificate. */
  names: string[];
  /** By default, a certificate without names is a client certificate. */
  isClient?: boolean;
}

/** Returns a certificate in PEM. */
export async function signIdentity(
  authority: CertificateAuthority,
  { subject, publicKey, names, isClient = names.length === 0 }: Identity,
  lifetimeSeconds: number,
): Promise<string> {
  const x509 = await loadX509();
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const { digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
  const issuer = new x509.X509Certificate(new X509Certificate(authority.certificate).toString());
  // OpenSSL refuses a certificate that names its issuer's key otherwise than the issuer does, and CAs differ in that.
  const keyId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const certificate = await x509.X509CertificateGenerator.create({
    subject:
      subject instanceof X509Certificate
        ? new x509.X509Certificate(subject.toString()).subjectName
        : new x509.Name([
            ...(subject.organisation ? [{ O: [{ utf8String: subject.organisation }] }] : []),
            { CN: [{ utf8String: subject.commonName }] },
          ]),
    issuer: issuer.subjectName,
    publicKey: publicKeyOf(x509, publicKey),
    ...(await signerOf(authority.key)),
    ...validFor(lifetimeSeconds),
    extensions: [
      new x509.KeyUsagesExtension(
        digitalSignature | (publicKey.asymmetricKeyType === "rsa" ? keyEncipherment : 0),
        true,
      ),
      new x509.ExtendedKeyUsageExtension([
        ...(names.length > 0 ? [serverAuth] : []),
        ...(isClient ? [clientAuth] : []),
      ]),
      ...(names.length > 0 ? [namesExtension(x509, names)] : []),
      keyId
        ? new x509.AuthorityKeyIdentifierExtension(keyId)
        : await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return `${certificate.toString("pem")}\n`;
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
  { commonName, organisation, names, isClient = false, lifetimeSeconds }: CertificateRequest,
): Promise<{ certificate: string; key: string }> {
  const keys = await newKeys();
  const identity = {
    subject: { commonName, organisation },
    publicKey: KeyObject.from(keys.publicKey),
    names,
    isClient,
  };
  return { certificate: await signIdentity(authority, identity, lifetimeSeconds), key: pemOf(keys.privateKey) };
}
