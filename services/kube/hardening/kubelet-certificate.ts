// Slipway signs the kubelets' serving certificates itself, and approves no request: nothing in the cluster would
// approve the next one, and a kubelet that waits for an approval serves no logs and no exec.
import type { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { isIP } from "node:net";
import { connect } from "node:tls";
import { CA_FILE, CA_KEY_FILE, signingAuthority } from "../../../lib/cluster/authority.js";
import { apiServerNames, distinctNames } from "../../../lib/cluster/certificates.js";
import { issueCertificate } from "../../../lib/cluster/issue-certificate.js";
import { documentOf, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { tunnelRequestCodec } from "../../../lib/contracts/codecs.js";
import type { CertificateAuthority, Recipe } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { tunnel } from "../../../lib/service/calls.js";
import { openLink } from "../../../lib/service/link-calls.js";
import { type Gateway, readFiles } from "../access/gateway.js";

export const KUBELET_PORT = 10_250;

const HANDSHAKE_TIMEOUT_MS = 15_000;

export interface ServingPair {
  certificate: string;
  key: string;
}

export async function readSigningAuthority(master: Gateway): Promise<CertificateAuthority> {
  const files = await readFiles(master, [CA_FILE, CA_KEY_FILE]);
  return signingAuthority({ certificate: files[CA_FILE], key: files[CA_KEY_FILE] });
}

/**
 * The address comes from the Clusterfile, but a host chooses its own name. It never gets one of the API's, with which
 * it could pose as an API server.
 */
export function servingNames(recipe: Recipe, node: { name: string; address: string }): string[] {
  const settings = documentOf(recipe, "ClusterConfiguration");
  const domain = mapAt(settings, "networking").dnsDomain || "cluster.local";
  const reserved = distinctNames([
    ...["kubernetes", "kubernetes.default", "kubernetes.default.svc", `kubernetes.default.svc.${domain}`],
    String(settings.controlPlaneEndpoint ?? "").replace(/:\d+$/, ""),
    ...apiServerNames(recipe),
  ]);
  // Neither a wildcard nor another host's address is a name.
  const isOwn = /^[a-z0-9.-]+$/.test(node.name) && !isIP(node.name) && !reserved.includes(node.name);
  return isOwn ? [node.name, node.address] : [node.address];
}

/** The certificate is for servers only, so its subject gives no right in the API. */
export function issueServingPair(
  recipe: Recipe,
  authority: CertificateAuthority,
  node: { name: string; address: string },
  lifetimeSeconds: number,
): Promise<ServingPair> {
  const subject = { commonName: `system:node:${node.name || node.address}`, organisation: "system:nodes" };
  return issueCertificate(authority, { ...subject, names: servingNames(recipe, node), lifetimeSeconds });
}

/** Calls the kubelet by its address, as an API server does, and returns the certificate that it shows. */
export async function servedCertificate({ context, pool, host }: Gateway, port: number): Promise<X509Certificate> {
  const link = await openLink(context, pool, tunnel, tunnelRequestCodec.encode({ host, address: host.address, port }));
  // Nothing is sent. The caller judges the certificate.
  const socket = connect({ socket: link, rejectUnauthorized: false }).on("error", () => undefined);
  try {
    await once(socket, "secureConnect", { signal: AbortSignal.timeout(HANDSHAKE_TIMEOUT_MS) });
    return required(socket.getPeerX509Certificate(), "the kubelet's certificate");
  } finally {
    socket.destroy();
    link.destroy();
  }
}

/** Says why a client that trusts these CAs would refuse the certificate from this address, if it would. */
export function faultOf(certificate: X509Certificate, trusted: X509Certificate[], address: string): string | undefined {
  if (!trusted.some(({ publicKey }) => certificate.verify(publicKey))) return "is not signed by the cluster's CA";
  if (!certificate.checkIP(address)) return `does not name ${address}`;
  return new Date(certificate.validTo).getTime() < Date.now() ? "has expired" : undefined;
}
