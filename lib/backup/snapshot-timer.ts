import type { Recipe } from "../contracts/types.js";
import { digestOf } from "../digest/digest-of.js";
/** Masters store it. Empty for no timer. */
export function snapshotTimerDigest({ snapshots }: Recipe): string {
  return snapshots ? digestOf([snapshots.everySeconds, snapshots.keep, snapshots.folder]).slice(0, 16) : "";
}
