import type { EtcdMember } from "../../../lib/contracts/types.js";
import { messageOf, transient } from "../../../lib/errors/slipway-error.js";
import { renderCode, type ScriptVariables } from "../../../lib/host-script/render-script.js";
import { readFromHost } from "../../../lib/steps/read-from-host.js";
import type { Gateway } from "../access/gateway.js";
import type { EtcdMembership } from "../runtimes/cluster-runtime.js";

const LISTENING = 'for address in "${addresses[@]}"; do if listens "$address" 2380; then echo "$address"; fi; done';
// Autopilot's record of the controller. Older versions have no such kind.
const LEAVE =
  'k0s etcd leave --peer-address "$address"\nk0s kubectl delete controlnode "$name" --ignore-not-found || true';

/** k0s's etcd serves clients on loopback only, so a member counts as healthy while its peer port answers. Ids are names. */
export function k0sEtcd(gateway: Gateway): EtcdMembership {
  const run = (title: string, code: string, variables: ScriptVariables = {}): Promise<string> =>
    readFromHost(gateway, { title, text: renderCode(code, variables) });
  return {
    async members(): Promise<EtcdMember[]> {
      const { members }: { members: Record<string, string> } = JSON.parse(
        await run("k0s etcd member-list", "k0s etcd member-list"),
      );
      const listed = Object.entries(members).map(([id, url]) => ({ id, address: new URL(url).hostname }));
      const alive = (
        await run("calling etcd's members", LISTENING, { addresses: listed.map(({ address }) => address) })
      ).split("\n");
      return listed
        .map((member) => ({ ...member, learner: false, healthy: alive.includes(member.address) }))
        .sort((a, b) => a.address.localeCompare(b.address));
    },

    async remove(step, { id: name, address }): Promise<void> {
      await step.confirm();
      // etcd declines membership changes for 5 s after any member connects.
      await run("k0s etcd leave", LEAVE, { name, address }).catch((error: unknown) => {
        throw transient({
          code: "ETCD_ERROR",
          message: messageOf(error),
          next: "check `k0s etcd member-list`, then run the same command again",
        });
      });
    },
  };
}
