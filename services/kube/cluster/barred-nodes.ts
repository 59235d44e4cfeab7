import { randomUUID } from "node:crypto";
import type { V1Node, V1ValidatingWebhook } from "@kubernetes/client-node";
import type { BarredNode } from "../../../lib/contracts/types.js";
import { failed } from "../../../lib/errors.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { CONFLICT, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import type { NodeIdentity } from "./inspect-node.js";
import { describeNode, nodeNamed } from "./nodes.js";

const PREFIX = "slipway-barred-";
// The label's value is the format's version.
const LABEL = "slipway.io/barred";
const ADDRESS = "slipway.io/address";

/**
 * Kubernetes cannot revoke a kubelet's certificate, and a kubelet registers its Node at every start. A webhook that
 * nothing serves rejects only that registration, and also works on versions that have no admission policies.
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

/** Deletes the Node and keeps its kubelet from registering it again, until Slipway adds the host back. */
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

/** Returns the bars on the host's name and on its address. */
async function barsOn(api: ClusterApi, host: BarredNode): Promise<BarredNode[]> {
  return (await listBars(api)).filter(({ name, address }) => name === host.name || address === host.address);
}

export async function liftBars(api: ClusterApi, host: BarredNode): Promise<void> {
  for (const { name } of await barsOn(api, host)) {
    await unlessStatus(NOT_FOUND, api.admission.deleteValidatingWebhookConfiguration({ name: PREFIX + name }));
  }
}

/** Returns the Node that has the host's name, if any. Throws if that Node belongs to another host. */
export async function ownNodeNamed(api: ClusterApi, { name, address }: NodeIdentity): Promise<V1Node | undefined> {
  const registered = await nodeNamed(api, name);
  if (!registered || describeNode(registered).address === address) return registered;
  throw failed({
    code: "DUPLICATE_NODE_NAME",
    message: `the cluster already has a node named ${name}, at ${describeNode(registered).address}`,
    next: "give this host a name of its own",
  });
}

/**
 * Removes the Node and the bars that an earlier attempt left, which would block a join. The earlier kubelet is stopped
 * first, or it could register the Node again before the join has wiped the host.
 */
export async function clearEarlierNode(
  step: Step,
  api: ClusterApi,
  node: NodeIdentity,
  registered: V1Node | undefined,
): Promise<void> {
  await step.confirm();
  if (!registered && (await barsOn(api, node)).length === 0) return;
  const text = renderScript("services/kube/scripts/stop-earlier-kubelet.sh", { operation: step.command.operation });
  // No earlier result may stand in for this script, since a reboot starts the kubelet again.
  await step.change({ title: "stopping the earlier kubelet", text }, { name: randomUUID() });
  await step.confirm();
  if (registered) await unlessStatus(NOT_FOUND, api.core.deleteNode({ name: node.name }));
  await liftBars(api, node);
}
