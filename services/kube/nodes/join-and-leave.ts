import { whyMemberMustStay } from "../../../lib/cluster/etcd-quorum.js";
import { runsEtcd } from "../../../lib/cluster/external-etcd.js";
import { failed, transient } from "../../../lib/errors.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import { type ClusterApi, withStepApi } from "../access/cluster-api.js";
import { firstWorking, gatewayOf } from "../access/gateway.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { barNode, clearEarlierNode, liftBars, listBars, ownNodeNamed } from "../cluster/barred-nodes.js";
import { inspectNode } from "../cluster/inspect-node.js";
import { describeNode, findNode } from "../cluster/nodes.js";
import { onEmptyEtcd } from "../external-etcd/steps.js";
import { removeAdoptedKeys } from "../kubeadm/adopt.js";
import { promoteMaster } from "../kubeadm/kubeadm.js";
import { unpinDependentApiServers, unpinSettings } from "../kubeadm/unpin-masters.js";
import { etcdThrough, runtimeOf } from "./choose-runtime.js";
import { registerMasterAgain } from "./restart-kubelet.js";

export async function initCluster(step: Step): Promise<StepOutputs> {
  const { node, joinedIn } = await inspectNode(step);
  await onEmptyEtcd(step, joinedIn ? undefined : () => runtimeOf(step.recipe).start(step, node));
  return { [OUTPUTS.nodeName]: node.name };
}

export async function joinCluster(step: Step, api: ClusterApi): Promise<StepOutputs> {
  const asMaster = step.command.phase === "join-master";
  const { node, joinedIn, registeredIn } = await inspectNode(step);
  const { name } = node;
  const registered = await ownNodeNamed(api, node);
  const hasJoined = asMaster
    ? joinedIn && (await isStillMaster(step, api))
    : joinedIn === step.command.operation || (joinedIn && registered);
  if (hasJoined) {
    // Only the master's Node was deleted. To join again it would have to leave etcd, whose quorum may depend on it.
    if (asMaster && !(registered && describeNode(registered).controlPlane)) await registerMasterAgain(step, api, name);
    await runtimeOf(step.recipe).tidyAfterJoin(step, api);
    return { [OUTPUTS.nodeName]: name };
  }

  // With an external etcd, a master that has to join again may still have an API server, which the join will stop.
  const others = step.command.gateways.filter(({ address }) => address !== step.host.address);
  if (api.gateway.host.address === step.host.address && !runsEtcd(step.recipe))
    return withStepApi(step, (other) => joinCluster(step, other), others);
  // A plan normally covers this, but one that an earlier release made does not.
  if (asMaster) await unpinSettings(step, api);
  if (asMaster && registeredIn === step.command.operation) await promoteMaster(step, api, node);
  else {
    if (asMaster) await leaveEtcd(step);
    await clearEarlierNode(step, api, node, registered);
    await runtimeOf(step.recipe).join(step, api, node, asMaster);
  }
  return { [OUTPUTS.nodeName]: name };
}

export async function resetNode(step: Step): Promise<void> {
  await removeAdoptedKeys(step);
  await step.change(runtimeOf(step.recipe).reset(step));
}

/** Removes the Node of a host that could not be reset. */
export async function deleteAndBarNode(step: Step, api: ClusterApi): Promise<void> {
  const node = await findNode(step, api);
  await step.confirm();
  if (node) await barNode(api, describeNode(node));
}

export async function deleteNode(step: Step, api: ClusterApi): Promise<void> {
  const name = (await findNode(step, api))?.metadata?.name;
  await step.confirm();
  if (name) await unlessStatus(NOT_FOUND, api.core.deleteNode({ name }));
  await liftBars(api, { name: "", address: step.host.address });
}

/** Checks quorum again just before the removal begins, since members may have failed since the plan was made. */
export async function checkRemovalIsSafe(step: Step, api: ClusterApi): Promise<void> {
  if (!step.host.roles.includes("master") && !INPUT.formerMasters.read(step).includes(step.host.address)) return;
  const danger = whyMemberMustStay(await (await etcdThrough(api.gateway)).members(), step.host.address);
  if (danger) throw failed(danger);
}

/** A master that was removed while it was down has lost its vote in etcd or, if etcd is external, is barred. */
async function isStillMaster(step: Step, api: ClusterApi): Promise<boolean> {
  if (!runsEtcd(step.recipe)) return !(await listBars(api)).some(({ address }) => address === step.host.address);
  const members = await (await etcdThrough(api.gateway)).members();
  return members.some(({ address, learner }) => address === step.host.address && !learner);
}

/** Uses only etcd, because the API may be down while a member that never started is listed. */
export async function leaveEtcd(step: Step): Promise<void> {
  const others = step.command.gateways.filter(({ address }) => address !== step.host.address);
  const [etcd, members] = await firstWorking(others, async (host) => {
    const opened = await etcdThrough(gatewayOf(step, host));
    return [opened, await opened.members()] as const;
  });
  const leaving = members.find(({ address }) => address === step.host.address);
  if (!leaving) return;
  const danger = whyMemberMustStay(members, leaving.address);
  // Members look unhealthy for a moment after the previous removal, so the error is transient.
  if (danger) throw transient(danger);
  await unpinDependentApiServers(step);
  await etcd.remove(step, leaving, members);
}
