import type { V1ValidatingWebhook } from "@kubernetes/client-node";
import { FORMAT_VERSION } from "../../../lib/contracts/format-version.js";
import type { BarredNode } from "../../../lib/contracts/types.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { CONFLICT, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";

const PREFIX = "slipway-barred-";
// Its value is the format's version.
const LABEL = "slipway.io/barred";
const ADDRESS = "slipway.io/address";

/**
 * Kubernetes cannot revoke a kubelet's certificate, and a kubelet registers its Node at every start. A webhook that
 * nothing serves refuses just that, and works on versions that have no admission policies.
 */
function refusalOf(name: string): V1ValidatingWebhook {
  return {
    name: "removed-while-down.slipway.io",
    rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["nodes"] }],
    objectSelector: { matchLabels: { "kubernetes.io/hostname": name } },
    clientConfig: { service: { namespace: "kube-system", name: "add-this-host-again-with-slipway" } },
    failurePolicy: "Fail",
    timeoutSeconds: 1,
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
  };
}

export async function listBars({ admission }: ClusterApi): Promise<BarredNode[]> {
  const { items } = await admission.listValidatingWebhookConfiguration({ labelSelector: LABEL });
  return items.map(({ metadata }) => ({
    name: metadata?.name?.slice(PREFIX.length) ?? "",
    address: metadata?.annotations?.[ADDRESS] ?? "",
  }));
}

/** Deletes the Node for good, unless Slipway adds its host again. */
export async function barNode({ admission, core }: ClusterApi, { name, address }: BarredNode): Promise<void> {
  const metadata = {
    name: PREFIX + name,
    labels: { [LABEL]: String(FORMAT_VERSION) },
    annotations: { [ADDRESS]: address },
  };
  const body = { metadata, webhooks: [refusalOf(name)] };
  await unlessStatus(CONFLICT, admission.createValidatingWebhookConfiguration({ body }));
  await unlessStatus(NOT_FOUND, core.deleteNode({ name }));
}

/** Of that name, and of that address. */
export async function liftBars(api: ClusterApi, host: BarredNode): Promise<void> {
  for (const { name, address } of await listBars(api)) {
    if (name !== host.name && address !== host.address) continue;
    await unlessStatus(NOT_FOUND, api.admission.deleteValidatingWebhookConfiguration({ name: PREFIX + name }));
  }
}
