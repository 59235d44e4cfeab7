import { randomInt } from "node:crypto";
import { type ClusterApi, NOT_FOUND, unlessStatus } from "../access/cluster-api.js";

const ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789";
const LIFETIME_MS: number = 30 * 60_000;

const randomText = (length: number): string =>
  Array.from({ length }, () => ALPHABET[randomInt(ALPHABET.length)]).join("");

export const newToken = (): string => `${randomText(6)}.${randomText(16)}`;

/** Each join has a token of its own, revoked afterwards, so an old cluster scales like a new one. */
export async function withJoinToken(api: ClusterApi, join: (token: string) => Promise<void>): Promise<void> {
  const token = newToken();
  const [id = "", secret = ""] = token.split(".");
  const [name, namespace] = [`bootstrap-token-${id}`, "kube-system"];
  const stringData = {
    "token-id": id,
    "token-secret": secret,
    description: "For one join by Slipway",
    expiration: new Date(Date.now() + LIFETIME_MS).toISOString(),
    "usage-bootstrap-authentication": "true",
    "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
  };
  const body = { metadata: { name }, type: "bootstrap.kubernetes.io/token", stringData };
  await api.core.createNamespacedSecret({ namespace, body });
  const revoke = (): Promise<unknown> => unlessStatus(NOT_FOUND, api.core.deleteNamespacedSecret({ name, namespace }));
  try {
    await join(token);
  } finally {
    // The join's own outcome matters more, and the token expires anyway.
    await revoke().catch(() => api.gateway.context.log.warn({ token: id }, "could not revoke a join token"));
  }
}
