import { nodeNameOf } from "../../../lib/cluster/node-name.js";
import { renderScript } from "../../../lib/host-script/render-script.js";
import type { Step } from "../../../lib/steps/step.js";

export interface NodeIdentity {
  name: string;
  address: string;
  criSocket: string;
  /** Of the other family, on the same interface. It may be empty. */
  secondAddress: string;
}

/** `joinedIn` is the operation that joined the host, or empty. */
export async function inspectNode(step: Step): Promise<{ node: NodeIdentity; joinedIn: string }> {
  const { address } = step.host;
  const text = renderScript("services/kube/scripts/inspect-node.sh", { address });
  const printed = await step.read({ title: "inspecting the host", text });
  const [hostname = "", criSocket = "", secondAddress = "", joinedIn = ""] = printed.split("\n");
  return {
    node: { name: nodeNameOf(step.recipe.env, address, hostname), address, criSocket, secondAddress },
    joinedIn,
  };
}
