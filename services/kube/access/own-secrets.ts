import type { ClusterApi } from "./cluster-api.js";
import { NOT_FOUND, unlessStatus } from "./kubernetes-api.js";

const namespace = "kube-system";

/** What Slipway keeps in a cluster is in Secrets, because a digest of settings would let a weak password be guessed. */
export async function readSecret({ core }: ClusterApi, name: string): Promise<object | undefined> {
  const secret = await unlessStatus(NOT_FOUND, core.readNamespacedSecret({ name, namespace }));
  return secret && JSON.parse(Buffer.from(secret.data?.state ?? "", "base64").toString());
}

export async function writeSecret({ core }: ClusterApi, name: string, value: object): Promise<void> {
  const secret = { name, namespace, body: { metadata: { name }, stringData: { state: JSON.stringify(value) } } };
  if (!(await unlessStatus(NOT_FOUND, core.replaceNamespacedSecret(secret)))) await core.createNamespacedSecret(secret);
}
