import type { EtcdMember } from "../contracts/types.js";
import type { ProblemFields } from "../errors.js";

const quorumOf = (voters: number): number => Math.floor(voters / 2) + 1;

function count(members: readonly EtcdMember[]): { voters: number; healthy: number } {
  const voting = members.filter((member) => !member.learner);
  return { voters: voting.length, healthy: voting.filter((member) => member.healthy).length };
}

/** Returns the problem that forbids removing the etcd member at this address, if there is one. */
export function whyMemberMustStay(members: readonly EtcdMember[], address: string): ProblemFields | undefined {
  if (!members.some((member) => member.address === address && !member.learner)) return undefined;
  const before = count(members);
  const after = count(members.filter((member) => member.address !== address));
  if (before.healthy >= quorumOf(before.voters) && after.healthy >= quorumOf(after.voters)) return undefined;
  const unhealthy = members.filter((member) => !member.healthy).map((member) => member.address);
  return {
    code: "QUORUM_AT_RISK",
    host: address,
    message:
      `etcd has ${before.healthy} healthy members of ${before.voters}; without this master it would have ` +
      `${after.healthy} of ${after.voters}, and quorum needs ${quorumOf(after.voters)}`,
    next: unhealthy.length > 0 ? `first repair or remove ${unhealthy.join(", ")}` : "add another master first",
  };
}
