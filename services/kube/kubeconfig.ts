import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { stringify } from "yaml";
import { API_NAME, API_SERVER_PORT } from "../../lib/cluster/endpoints.js";
import { issueCertificate } from "../../lib/cluster/issue-certificate.js";
import { hostAccessCodec } from "../../lib/contracts/codecs.js";
import type { AdminKubeconfig, CertificateAuthority, KubeconfigQuery } from "../../lib/contracts/types.js";
import { renderCode } from "../../lib/hosts/render-script.js";
import { hostPort } from "../../lib/network.js";
import { readFromHost } from "../../lib/steps/step.js";
import type { ClusterApi } from "./access/cluster-api.js";
import type { Gateway } from "./access/gateway.js";
import { ensureGroupOf, isFullAccess } from "./roles/caller-roles.js";

async function readAuthority(gateway: Gateway): Promise<CertificateAuthority> {
  const code = `pki=/etc/kubernetes/pki
    [ -z "$(k0s_role)" ] || pki=/var/lib/k0s/pki
    cat $pki/ca.crt; printf '\\0'; cat $pki/ca.key`;
  const next = "put the CA's key back on the masters, or get a certificate from whoever keeps it";
  const output = await readFromHost(gateway, { title: "reading the cluster's CA", text: renderCode(code), next });
  const [certificate = "", key = ""] = output.split("\0");
  return { certificate, key };
}

/**
 * An endpoint that the user configured is kept. Otherwise the kubeconfig names the master by its SSH address, or by its
 * own address if SSH reaches it through a bastion or by a name.
 */
async function serverFields({ server, gateway }: ClusterApi, endpoint: string): Promise<Record<string, string>> {
  const { context, host } = gateway;
  if (!endpoint && ![API_NAME, "localhost"].includes(new URL(server).hostname)) return { server };
  const { ssh } = await context.vault.get(hostAccessCodec, host.accessRef);
  const address = ssh?.bastions.length === 0 && isIP(ssh.address) ? ssh.address : host.address;
  // Every API server's certificate has the name `kubernetes`, so any address that leads to one will verify.
  return { server: `https://${endpoint || hostPort(address, API_SERVER_PORT)}`, "tls-server-name": "kubernetes" };
}

export async function ownKubeconfig(api: ClusterApi, query: KubeconfigQuery): Promise<AdminKubeconfig> {
  const { cluster, caller, ttlSeconds: lifetimeSeconds, endpoint } = query;
  const authority = await readAuthority(api.gateway);
  const subject = { commonName: `slipway:${caller}`, organisation: await ensureGroupOf(api, query) };
  const issued = await issueCertificate(authority, { ...subject, names: [], isClient: true, lifetimeSeconds });
  // Each role has a context of its own, so that a lesser one never replaces the administrator's in a file.
  const { role, namespace } = query;
  const name = ["slipway", cluster, ...(isFullAccess(query) ? [] : [role, namespace])].filter(Boolean).join("-");
  const user = { "client-certificate-data": btoa(issued.certificate), "client-key-data": btoa(issued.key) };
  const config = {
    ...{ apiVersion: "v1", kind: "Config", "current-context": name },
    contexts: [{ name, context: { cluster: name, user: name, ...(namespace && { namespace }) } }],
    clusters: [{ name, cluster: { ...(await serverFields(api, endpoint)), "certificate-authority-data": api.caData } }],
    users: [{ name, user }],
  };
  return {
    text: stringify(config, { lineWidth: 0 }),
    expiresAt: new Date(new X509Certificate(issued.certificate).validTo).toISOString(),
    master: api.gateway.host.address,
  };
}
