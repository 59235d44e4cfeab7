import { nodeNameOf } from "../../../lib/cluster/node-settings.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import type { Step } from "../../../lib/steps/step.js";

export interface NodeIdentity {
  name: string;
  address: string;
  criSocket: string;
  /** An address of the other IP family on the same interface, or empty. */
  secondAddress: string;
}

export interface InspectedNode {
  node: NodeIdentity;
  /** The operation that joined the host, or empty. */
  joinedIn: string;
  /** The operation that registered the host as a master whose control plane is still to come, or empty. */
  registeredIn: string;
}

export async function inspectNode(step: Step): Promise<InspectedNode> {
  const { address } = step.host;
  const text = renderScript(["lib/hosts/network/kubelet.sh", "services/kube/scripts/inspect-node.sh"], { address });
  const printed = await step.read({ title: "inspecting the host", text });
  const [hostname = "", criSocket = "", secondAddress = "", joinedIn = "", registeredIn = ""] = printed.split("\n");
  return {
    node: { name: nodeNameOf(step.recipe.env, address, hostname), address, criSocket, secondAddress },
    joinedIn,
    registeredIn,
  };
}
