import { whyMemberMustStay } from "../../../lib/cluster/etcd-quorum.js";
import type { EtcdMember } from "../../../lib/contracts/types.js";
import { failed, transient } from "../../../lib/errors.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { firstWorking } from "../access/gateway.js";
import type { EtcdMembership } from "../cluster/cluster-runtime.js";
import { unpinDependentApiServers } from "../kubeadm/unpin-masters.js";
import { etcdThrough } from "./choose-runtime.js";

/** Uses only etcd, because the API may be down while a member that never started is listed. */
function openEtcd({ context, command, host }: Step): Promise<{ etcd: EtcdMembership; members: EtcdMember[] }> {
  const others = command.gateways.filter(({ address }) => address !== host.address);
  return firstWorking(others, async (gateway) => {
    const etcd = await etcdThrough({ context, pool: command.pool, host: gateway });
    return { etcd, members: await etcd.members() };
  });
}

/** Checks quorum again just before the removal begins, since members may have failed since the plan was made. */
export async function checkRemovalIsSafe(step: Step, api: ClusterApi): Promise<void> {
  if (!step.host.roles.includes("master")) return;
  const danger = whyMemberMustStay(await (await etcdThrough(api.gateway)).members(), step.host.address);
  if (danger) throw failed(danger);
}

export async function isVotingMember(step: Step, api: ClusterApi): Promise<boolean> {
  const members = await (await etcdThrough(api.gateway)).members();
  return members.some(({ address, learner }) => address === step.host.address && !learner);
}

export async function leaveEtcd(step: Step): Promise<void> {
  const { etcd, members } = await openEtcd(step);
  const leaving = members.find(({ address }) => address === step.host.address);
  if (!leaving) return;
  const danger = whyMemberMustStay(members, leaving.address);
  // Members look unhealthy for a moment after the previous removal, so the error is transient.
  if (danger) throw transient(danger);
  await unpinDependentApiServers(step);
  await etcd.remove(step, leaving, members);
}
