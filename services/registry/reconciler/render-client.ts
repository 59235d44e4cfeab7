import { isIP } from "node:net";
import { registryAddress } from "../../../lib/cluster/endpoints.js";
import type { RegistrySpec } from "../../../lib/contracts/types.js";
import { hostPort } from "../../../lib/network/host-port.js";

export interface ClientSetup {
  files: { path: string; mode: string; content: string }[];
  hostsLines: string[];
}

export interface ClientFacts {
  registry: RegistrySpec;
  /** Nearest first. */
  replicas: string[];
  hasProxy: boolean;
  /** Empty for the host's own CAs alone. */
  caCertificate: string;
}

const CERTS_FOLDER = "/etc/containerd/certs.d";
// Images name their container images under this, wherever the registry really is.
const DEFAULT_ADDRESS = "sea.hub:5000";

/** What lets containerd on one host pull from the cluster's registry. */
export function renderClient({ registry, replicas, hasProxy, caCertificate }: ClientFacts): ClientSetup {
  const { domain, port, username, password, insecure, external } = registry;
  const address = registryAddress(registry);
  const caPath = `${CERTS_FOLDER}/${address}/${domain}.crt`;
  const authorization =
    username && password ? `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}` : "";
  const urlOf = (endpoint: string): string => JSON.stringify(`${insecure ? "http" : "https"}://${endpoint}`);
  const table = (endpoint: string): string[] => [
    `[host.${urlOf(endpoint)}]`,
    'capabilities = ["pull", "resolve"]',
    ...(caCertificate ? [`ca = ${JSON.stringify(caPath)}`] : []),
    // As a header, the password also serves the sandbox image, which is pulled without the kubelet's credentials.
    ...(authorization ? [`[host.${urlOf(endpoint)}.header]`, `authorization = "${authorization}"`] : []),
  ];
  // Behind the proxy too: an image that a user has pushed is on one replica only, until the next reconcile.
  const endpoints = [...(hasProxy || external ? [address] : []), ...replicas.map((replica) => hostPort(replica, port))];
  const server = [`server = ${urlOf(address)}`, ...(caCertificate ? [`ca = ${JSON.stringify(caPath)}`] : [])];
  const content = [...server, ...endpoints.flatMap(table), ""].join("\n");

  const names = [...new Set([address, DEFAULT_ADDRESS])];
  const files = names.map((name) => ({ path: `${CERTS_FOLDER}/${name}/hosts.toml`, mode: "600", content }));
  if (caCertificate) files.unshift({ path: caPath, mode: "644", content: caCertificate });
  const targets = hasProxy ? ["127.0.0.1"] : replicas;
  return { files, hostsLines: external || isIP(domain) ? [] : targets.map((target) => `${target} ${domain}`) };
}
