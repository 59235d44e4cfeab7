import { toFailure } from "../../../lib/errors.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { CONFLICT, NOT_FOUND, reasonOf, unlessStatus } from "../access/kubernetes-api.js";

const namespace = "kube-system";
const SPARE_LIFETIME_MS: number = 5 * 60_000;

/** Derives the same token for every attempt of one host's step, so that any attempt can revoke an earlier one's. */
export function tokenFor({ context, command, host }: Step): string {
  const { pool, operation, round } = command;
  const signature = context.keyring.sign(pool, "bootstrap-token", `${operation} ${round} ${host.address}`);
  const text = BigInt(`0x${signature}`).toString(36);
  return `${text.slice(-6)}.${text.slice(-22, -6)}`;
}

const secretNameOf = (token: string): string => `bootstrap-token-${token.slice(0, 6)}`;

export async function revokeJoinToken(step: Step, { core }: ClusterApi): Promise<void> {
  const name = secretNameOf(tokenFor(step));
  // The join's own outcome matters more, and the token expires anyway.
  await unlessStatus(NOT_FOUND, core.deleteNamespacedSecret({ name, namespace })).catch((error: unknown) =>
    step.note(`could not revoke ${name}: ${reasonOf(error)}`),
  );
}

/** Each join has a token of its own, revoked afterwards, so an old cluster scales like a new one. */
export async function withJoinToken(
  step: Step,
  api: ClusterApi,
  join: (token: string) => Promise<void>,
): Promise<void> {
  const token = tokenFor(step);
  const [id = "", secret = ""] = token.split(".");
  const name = secretNameOf(token);
  const stringData = {
    "token-id": id,
    "token-secret": secret,
    description: "For one join by Slipway",
    expiration: new Date(Date.now() + step.remainingMs + SPARE_LIFETIME_MS).toISOString(),
    "usage-bootstrap-authentication": "true",
    "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
  };
  const body = { metadata: { name }, type: "bootstrap.kubernetes.io/token", stringData };
  if (!(await unlessStatus(CONFLICT, api.core.createNamespacedSecret({ namespace, body })))) {
    await api.core.replaceNamespacedSecret({ name, namespace, body });
  }
  try {
    await join(token);
  } catch (error) {
    // After any other kind of error, kubeadm may still be running, for this delivery or for another.
    if (toFailure(error).kind === "FAILURE_KIND_FAILED" && !step.signal.aborted) await revokeJoinToken(step, api);
    throw error;
  }
  await revokeJoinToken(step, api);
}
