// What the masters show of the virtual IP.
import { sharedVirtualIp, unheldVirtualIp } from "../../../lib/cluster/virtual-ip-problems.js";
import type { Problem, VirtualIpState } from "../../../lib/contracts/types.js";
import { asError } from "../../../lib/errors.js";
import { factsOf, type Observed } from "./observed.js";

/** The cluster's hosts on which keepalived is set up, by their addresses. */
export function keepalivedHosts(cluster: string, { hosts }: Observed): Map<string, VirtualIpState> {
  return new Map(
    [...hosts.values()].flatMap((host) => {
      const { virtualIp, owner } = factsOf(host) ?? {};
      return virtualIp && owner?.cluster === cluster ? [[host.address, virtualIp] as const] : [];
    }),
  );
}

/**
 * Returns the address that the masters are set up for, or "". After an unfinished change they differ, and `wanted`
 * then counts if any of them has it.
 */
export function virtualIpInUse(cluster: string, observed: Observed, wanted = ""): string {
  const addresses = [...keepalivedHosts(cluster, observed).values()].map(({ address }) => address).sort();
  return addresses.includes(wanted) ? wanted : (addresses[0] ?? "");
}

export function holdersOf(cluster: string, observed: Observed, virtualIp: string): string[] {
  const hosts = [...keepalivedHosts(cluster, observed)];
  return hosts.filter(([, { address, isHeld }]) => isHeld && address === virtualIp).map(([host]) => host);
}

/** Reports a virtual IP that has no holder, or several. One that has not been set up is drift instead. */
export function virtualIpProblems(cluster: string, observed: Observed, wanted = ""): Problem[] {
  if (!wanted || virtualIpInUse(cluster, observed, wanted) !== wanted) return [];
  const holders = holdersOf(cluster, observed, wanted);
  if (holders.length === 1) return [];
  return [asError(holders.length > 1 ? sharedVirtualIp(wanted, holders) : unheldVirtualIp(wanted))];
}
