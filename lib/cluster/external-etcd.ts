import { posix } from "node:path";
import type { ExternalEtcd, Recipe } from "../contracts/types.js";
import { isLoopback } from "../network.js";
import { type Document, documentOf, isDocument, mapAt } from "./kubeadm-settings.js";
import { isMaster } from "./node-settings.js";

// A cluster's etcd is either Slipway's, with one member on each master, or external. Slipway is only a client of an
// external etcd, even of one that runs on the cluster's own hosts. Host scripts know the same from `runs_etcd`.

type Documents = Pick<Recipe, "kubeadmDocuments">;

/** Returns the settings that these flags of an API server stand for. A flag that is not given is an empty text. */
export function externalEtcdFrom(flag: (name: string) => string): ExternalEtcd {
  const path = (name: string): string => flag(name) && posix.normalize(flag(name));
  return {
    endpoints: flag("etcd-servers").split(",").filter(Boolean),
    caFile: path("etcd-cafile"),
    certFile: path("etcd-certfile"),
    keyFile: path("etcd-keyfile"),
    prefix: posix.join("/", flag("etcd-prefix") || "registry", "/"),
  };
}

/** Reads a ClusterConfiguration. As in kubeadm, the API server's extraArgs override what etcd.external says. */
export function externalEtcdIn(settings: Document): ExternalEtcd | undefined {
  const { external } = mapAt(settings, "etcd");
  if (!isDocument(external)) return undefined;
  const { extraArgs } = mapAt(settings, "apiServer");
  const flags: Document = {
    "etcd-servers": [external.endpoints ?? []].flat().join(),
    "etcd-cafile": external.caFile,
    "etcd-certfile": external.certFile,
    "etcd-keyfile": external.keyFile,
    // The arguments are a map up to v1beta3, and a list after that.
    ...(Array.isArray(extraArgs)
      ? Object.fromEntries(extraArgs.filter(isDocument).map(({ name, value }) => [name, value]))
      : mapAt({ extraArgs }, "extraArgs")),
  };
  return externalEtcdFrom((name) => String(flags[name] ?? ""));
}

export const externalEtcdOf = (source: Documents): ExternalEtcd | undefined =>
  externalEtcdIn(documentOf(source, "ClusterConfiguration"));

/** Whether each master has a member of etcd, which Slipway adds, removes, backs up and maintains. */
export const runsEtcd = (source: Documents): boolean => externalEtcdOf(source) === undefined;

/** Returns the paths of the CA, the client certificate and its key, as far as they are given. */
export function credentialsOf(etcd: ExternalEtcd | undefined): string[] {
  return [...new Set(etcd ? [etcd.caFile, etcd.certFile, etcd.keyFile] : [])].filter(Boolean);
}

/** Returns undefined for a text that is not the URL of a client port. */
export function parseEndpoint(text: string): { host: string; port: number; usesTls: boolean } | undefined {
  // A URL object would drop the ports 80 and 443, and the API server has no default port.
  const [, scheme, port] = /^(https?):\/\/[^\s/@?#,]+:(\d+)\/?$/.exec(text) ?? [];
  if (!port || !URL.canParse(text)) return undefined;
  return { host: new URL(text).hostname.replace(/^\[|\]$/g, ""), port: Number(port), usesTls: scheme === "https" };
}

interface Machine {
  address: string;
  roles: string[];
}

/** Whether the endpoint is served by this host, as far as its URL shows. Only masters call an endpoint on loopback. */
export function isEndpointOn(url: string, machine: Machine): boolean {
  const host = parseEndpoint(url)?.host ?? "";
  return host === machine.address || (isLoopback(host) && isMaster(machine));
}

/** Whether a member of etcd goes down with this host. */
export function hasEtcdMember(source: Documents, machine: Machine): boolean {
  return externalEtcdOf(source)?.endpoints.some((url) => isEndpointOn(url, machine)) ?? isMaster(machine);
}

/** With fewer members, etcd has no quorum while one is down. */
const MEMBERS_TO_SPARE_ONE = 3;

/** Whether the Kubernetes API stays up while any one of the masters at these addresses is down. */
export function canSpareMaster(source: Documents, masters: string[]): boolean {
  const members = externalEtcdOf(source)?.endpoints.length ?? masters.length;
  const losesMember = masters.some((address) => hasEtcdMember(source, { address, roles: ["master"] }));
  return masters.length > 1 && (!losesMember || members >= MEMBERS_TO_SPARE_ONE);
}
