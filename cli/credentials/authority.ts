import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type CertificateRequest, createAuthority, issueCertificate } from "../../lib/cluster/issue-certificate.js";
import type { Settings } from "../../lib/config/settings.js";
import type { CertificateAuthority } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors.js";
import { isPresent, readJsonIfPresent, writePrivate, writePrivateJson } from "../../lib/files.js";
import { FORMAT_VERSION, readable } from "../../lib/format-version.js";
import { hostPort, isLoopback } from "../../lib/network.js";

// A pool's name never has a dot, so these names cannot be mistaken for a pool's key file.
export const SETTINGS_FILE = "slipway.settings.json";
export const ACCESS_FILE = "slipway.access.json";

export function readAuthority(folder: string): CertificateAuthority {
  if (!isPresent(join(folder, "ca.key"))) {
    const next = "name the folder `authority` that `slipway credentials` made";
    throw badInput({ code: "NO_AUTHORITY", file: folder, message: "there is no ca.key in this folder", next });
  }
  return {
    certificate: readFileSync(join(folder, "ca.crt"), "utf8"),
    key: readFileSync(join(folder, "ca.key"), "utf8"),
  };
}

export async function ensureAuthority(folder: string): Promise<CertificateAuthority> {
  if (!isPresent(join(folder, "ca.key"))) {
    const { certificate, key } = await createAuthority("Slipway CA", "Slipway");
    writePrivate(join(folder, "ca.crt"), certificate);
    writePrivate(join(folder, "ca.key"), key);
  }
  return readAuthority(folder);
}

/** Issues a certificate into the folder, and returns its fingerprint. */
export async function writeCertificate(
  authority: CertificateAuthority,
  folder: string,
  request: CertificateRequest,
): Promise<string> {
  const { certificate, key } = await issueCertificate(authority, request);
  for (const [name, pem] of Object.entries({ "ca.crt": authority.certificate, "tls.crt": certificate, "tls.key": key }))
    writePrivate(join(folder, name), pem);
  return new X509Certificate(certificate).fingerprint256;
}

export const TLS_SETTINGS = { tlsCa: "ca.crt", tlsCert: "tls.crt", tlsKey: "tls.key" } as const;

export const readSettings = (folder: string): object => readJsonIfPresent(join(folder, SETTINGS_FILE)) ?? {};

/** Writes the settings, and keeps any others that the user has added to the file. */
export function writeSettings(folder: string, settings: Partial<Settings>): void {
  writePrivateJson(join(folder, SETTINGS_FILE), { ...readSettings(folder), ...settings });
}

export interface Deployment {
  /** The names and addresses by which the control services are reached. The first is the usual one. */
  control: string[];
  nats: string[];
  lifetimeSeconds: number;
  /** The loopback address that each service listens on. A service without one listens on all addresses. */
  loopback?: { control?: string | undefined; nats?: string | undefined };
}

export const API_PORT = 7420;

const fileIn = (authority: string): string => join(authority, "deployment.json");

export const serverOf = ({ control: [usual = ""] }: Deployment): string => hostPort(usual, API_PORT);

/** A service that is only ever reached on its own machine has no reason to listen beyond it. */
export function withLoopback(deployment: Deployment): Deployment {
  const addressFor = (names: string[]): string | undefined =>
    names.every(isLoopback) ? names[0]?.replace("localhost", "127.0.0.1") : undefined;
  return { ...deployment, loopback: { control: addressFor(deployment.control), nats: addressFor(deployment.nats) } };
}

/** Reads the deployment that the credentials were last created for. */
export function readDeployment(authority: string): Deployment | undefined {
  const file = fileIn(authority);
  const stored = readJsonIfPresent(file);
  return stored && readable(file, stored as Deployment & { version: number });
}

export function writeDeployment(authority: string, { control, nats, lifetimeSeconds, loopback }: Deployment): void {
  writePrivateJson(fileIn(authority), { version: FORMAT_VERSION, control, nats, lifetimeSeconds, loopback });
}
