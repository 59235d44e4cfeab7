import type { V1Node } from "@kubernetes/client-node";
import { failed } from "../../../lib/errors/slipway-error.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { liftBars } from "./bars.js";
import type { NodeIdentity } from "./inspect-node.js";
import { describeNode } from "./read-nodes.js";

/** The Node that has the host's name, if any. Throws if it is another host's. */
export async function ownNodeNamed(api: ClusterApi, { name, address }: NodeIdentity): Promise<V1Node | undefined> {
  const registered = await unlessStatus(NOT_FOUND, api.core.readNode({ name }));
  if (!registered || describeNode(registered).address === address) return registered;
  throw failed({
    code: "DUPLICATE_NODE_NAME",
    message: `the cluster already has a node named ${name}, at ${describeNode(registered).address}`,
    next: "give this host a name of its own",
  });
}

/** What an earlier attempt left in the cluster would block a join. */
export async function clearEarlierNode(
  step: Step,
  api: ClusterApi,
  node: NodeIdentity,
  registered: V1Node | undefined,
): Promise<void> {
  await step.confirm();
  if (registered) await unlessStatus(NOT_FOUND, api.core.deleteNode({ name: node.name }));
  await liftBars(api, node);
}
