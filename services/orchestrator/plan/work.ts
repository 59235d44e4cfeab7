import type { Change, Host, Stage } from "../../../lib/contracts/types.js";

/** A part of a plan, and what the user is told of it. */
export interface Work {
  stages: Stage[];
  changes: Change[];
}

export const change = (action: string, host: Pick<Host, "address"> | undefined, detail = ""): Change => ({
  action,
  host: host?.address ?? "",
  detail,
});

export const inTurn = (...parts: Work[]): Work => ({
  stages: parts.flatMap(({ stages }) => stages),
  changes: parts.flatMap(({ changes }) => changes),
});

export const addressesOf = (hosts: { address: string }[]): string[] => hosts.map(({ address }) => address);
