import { LOCK_LIFETIME_SECONDS, lockedByAnother } from "../../../lib/cluster/cluster-lock.js";
import { hostCodec } from "../../../lib/contracts/codecs.js";
import type { LockRecord } from "../../../lib/contracts/types.js";
import { observeHost } from "../../../lib/service/calls.js";
import { callService } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { waitFor } from "../../../lib/waiting.js";
import type { Intent } from "../intent/intent.js";
import { observeFor } from "./observe-for.js";
import { factsOf, type Observed } from "./observed.js";

/**
 * Observes a cluster that no other installation is changing. A lock that is being renewed is a refusal.
 * One that is not has lost its holder, and is waited out.
 */
export async function observeUnlocked(context: ServiceContext, intent: Intent, holder: string): Promise<Observed> {
  const { name, agentPool } = intent.spec;
  for (;;) {
    const observed = await observeFor(context, intent);
    const locked = [...observed.hosts.values()].find((host) => (factsOf(host)?.lock?.holder ?? holder) !== holder);
    const lock = locked && factsOf(locked)?.lock;
    if (!lock) return observed;
    const host = hostCodec.create({ address: locked.address, accessRef: locked.accessRef });
    let latest: LockRecord | undefined = lock;
    const hasChanged = async (): Promise<boolean> => {
      latest = (await callService(context, agentPool, observeHost, host)).facts?.lock;
      return latest?.expiry !== lock.expiry;
    };
    await waitFor(hasChanged, { timeoutMs: (LOCK_LIFETIME_SECONDS + 5) * 1000 });
    if (latest) throw lockedByAnother(name, host.address, latest);
  }
}
