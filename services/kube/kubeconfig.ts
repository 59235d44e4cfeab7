import { randomBytes, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import type { V1ClusterRoleBinding } from "@kubernetes/client-node";
import { stringify } from "yaml";
import { API_NAME, API_SERVER_PORT } from "../../lib/cluster/endpoints.js";
import { issueCertificate } from "../../lib/cluster/issue-certificate.js";
import { hostAccessCodec } from "../../lib/contracts/codecs.js";
import type {
  AdminKubeconfig,
  CallerRemoval,
  CertificateAuthority,
  KubeconfigQuery,
} from "../../lib/contracts/types.js";
import { sha256 } from "../../lib/digest.js";
import { required } from "../../lib/errors.js";
import { renderCode } from "../../lib/hosts/render-script.js";
import { hostPort } from "../../lib/network.js";
import { readFromHost } from "../../lib/steps/step.js";
import type { ClusterApi } from "./access/cluster-api.js";
import type { Gateway } from "./access/gateway.js";
import { CONFLICT, type KubernetesApi, NOT_FOUND, unlessStatus } from "./access/kubernetes-api.js";

const apiGroup = "rbac.authorization.k8s.io";
/** Holds the time of this caller's last removal, as it was known when the binding was created. */
const MADE_AFTER = "slipway.io/after-removal";

const bindingNameOf = (caller: string): string => `slipway-caller-${sha256(caller).slice(0, 12)}`;

/** Both times come from the access file, so no clock needs to be right. */
const predates = ({ metadata }: V1ClusterRoleBinding, removedAt: string): boolean =>
  (metadata?.annotations?.[MADE_AFTER] ?? "") < removedAt;

/**
 * Revokes a caller's certificates by deleting their ClusterRoleBinding, and returns whether it did. With `removedAt`,
 * the binding of a caller who has since been added again stays.
 */
async function revokeCaller({ rbac }: KubernetesApi, { caller, removedAt }: CallerRemoval): Promise<boolean> {
  const name = bindingNameOf(caller);
  const binding = await unlessStatus(NOT_FOUND, rbac.readClusterRoleBinding({ name }));
  if (!binding || (removedAt && !predates(binding, removedAt))) return false;
  // A finalizer would keep a deleted binding in effect.
  if (binding.metadata?.finalizers?.length)
    await rbac.replaceClusterRoleBinding({
      name,
      body: { ...binding, metadata: { ...binding.metadata, finalizers: [] } },
    });
  const body = { preconditions: { uid: binding.metadata?.uid } };
  await unlessStatus(NOT_FOUND, rbac.deleteClusterRoleBinding({ name, body }));
  return true;
}

/** Returns the callers whose certificates had rights. */
export async function revokeEach(api: KubernetesApi, removals: CallerRemoval[]): Promise<{ callers: string[] }> {
  const callers: string[] = [];
  for (const removal of removals) if (await revokeCaller(api, removal)) callers.push(removal.caller);
  return { callers };
}

/**
 * Returns the group that gives one caller's certificates their rights. Kubernetes cannot revoke a certificate, so the
 * group has a random name: once its binding is deleted, no later binding makes those certificates valid again.
 */
async function ensureGroupOf(api: KubernetesApi, { caller, removedAt }: CallerRemoval): Promise<string> {
  if (removedAt) await revokeCaller(api, { caller, removedAt });
  const name = bindingNameOf(caller);
  const body = {
    metadata: { name, annotations: { "slipway.io/caller": caller, ...(removedAt && { [MADE_AFTER]: removedAt }) } },
    roleRef: { apiGroup, kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ apiGroup, kind: "Group", name: `slipway:${randomBytes(8).toString("hex")}` }],
  };
  const binding =
    (await unlessStatus(CONFLICT, api.rbac.createClusterRoleBinding({ body }))) ??
    (await api.rbac.readClusterRoleBinding({ name }));
  return required(binding.subjects?.[0], `a subject in the ClusterRoleBinding ${name}`).name;
}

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
  const name = `slipway-${cluster}`;
  const user = { "client-certificate-data": btoa(issued.certificate), "client-key-data": btoa(issued.key) };
  const config = {
    ...{ apiVersion: "v1", kind: "Config", "current-context": name },
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { ...(await serverFields(api, endpoint)), "certificate-authority-data": api.caData } }],
    users: [{ name, user }],
  };
  return {
    text: stringify(config, { lineWidth: 0 }),
    expiresAt: new Date(new X509Certificate(issued.certificate).validTo).toISOString(),
    master: api.gateway.host.address,
  };
}
