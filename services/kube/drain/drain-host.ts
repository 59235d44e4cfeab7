import { failed } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { attemptOf, describeNode, findNode, maintenanceOf, setMaintenance, setTurn, turnOf } from "../cluster/nodes.js";
import { placeOf } from "../cluster/pods.js";
import { DRAIN_CLOCK, type DrainState, NodeDrain } from "./node-drain.js";

// Distinguishes Slipway's cordon from the user's, also when the step is delivered again.
const CORDONED_BY_US = "slipway.io/cordoned";

/** A Node that was cordoned before the drain stays cordoned. */
export async function undoCordon(step: Step, api: ClusterApi): Promise<void> {
  const { name, annotations = {} } = (await findNode(step, api))?.metadata ?? {};
  if (!name || !(annotations[CORDONED_BY_US] || annotations[DRAIN_CLOCK])) return;
  const metadata = { annotations: { [CORDONED_BY_US]: null, [DRAIN_CLOCK]: null } };
  const spec = annotations[CORDONED_BY_US] ? { unschedulable: null } : {};
  await api.core.patchNode({ name, body: { metadata, spec } }, api.mergePatch);
}

/** A turn that got no further than its drain has changed nothing, so a later plan need not finish it. */
export async function abandonDrain(step: Step, api: ClusterApi): Promise<void> {
  await undoCordon(step, api);
  const node = await findNode(step, api);
  if (!node) return;
  const { name } = placeOf(node);
  if (turnOf(node)?.begunBy === attemptOf(step)) await setTurn(api, name, undefined);
  if (maintenanceOf(node)?.begunBy === attemptOf(step)) await setMaintenance(api, name, undefined);
}

export async function drainHost(step: Step, api: ClusterApi): Promise<void> {
  const node = await findNode(step, api);
  if (!node) return;
  if (!node.spec?.unschedulable) {
    const body = { metadata: { annotations: { [CORDONED_BY_US]: "true" } }, spec: { unschedulable: true } };
    await api.core.patchNode({ name: describeNode(node).name, body }, api.mergePatch);
  }
  const drain = new NodeDrain(step, api, node, { settings: (await INPUT.policy.read(step)).drain, evicts: true });
  const hasEnded = async (): Promise<DrainState | false> => drain.pass().then((state) => state !== "draining" && state);
  if ((await waitFor(hasEnded, { timeoutMs: step.remainingMs, signal: step.signal })) === "empty") return;
  const problem = await drain.problem();
  await abandonDrain(step, api);
  throw failed(problem);
}
