import { SPARE_HOSTS } from "../../../../lib/cluster/rollout-policy.js";
import type { Topology } from "../../../../lib/contracts/types.js";
import { type Intent, policyFor } from "../../intent/intent.js";
import type { Observed } from "../../observe/observed.js";
import type { Release } from "../../runbooks/surge.js";
import type { Work } from "../work.js";

/** A source of extra capacity. */
export interface SurgeProvider {
  /** Spare hosts join with the new image, which needs the new control plane. */
  needsControlPlane: boolean;
  reserve(topology: Topology): Work;
  /** All that is held, and with `reserved` also what `reserve` adds. */
  release(topology: Topology, reserved: boolean): Work;
}

/** Empty for none. Listing a spare host asks for it to be used. */
export function providerOf(intent: Intent, { machines }: Observed): string {
  const { provider, kubeconfig } = policyFor(intent).surge;
  if (provider) return provider === "none" ? "" : provider;
  return kubeconfig ? (machines?.provider ?? "") : intent.spares?.length ? SPARE_HOSTS : "";
}

export const releaseOf = (intent: Intent): Release => ({
  drain: policyFor(intent).drain,
  checksRoom: !intent.evenIfNeeded,
});
