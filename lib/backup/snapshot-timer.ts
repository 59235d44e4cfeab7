import type { Recipe } from "../contracts/types.js";
import { digestOf } from "../digest/digest-of.js";
import { scriptSource } from "../host-script/render-script.js";
export const SNAPSHOT_SCRIPTS: string[] = [
  "lib/backup/shared-files.sh",
  "lib/etcd/save-snapshot.sh",
  "lib/backup/take-snapshot.sh",
];

/** Masters store it. Empty for no timer. It covers the scripts, so that `apply` brings a later release's. */
export function snapshotTimerDigest({ snapshots }: Recipe): string {
  return snapshots
    ? digestOf([snapshots.everySeconds, snapshots.keep, snapshots.folder, SNAPSHOT_SCRIPTS.map(scriptSource)]).slice(
        0,
        16,
      )
    : "";
}
