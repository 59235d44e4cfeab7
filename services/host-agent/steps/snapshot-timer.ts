import { SNAPSHOT_SCRIPTS, snapshotTimerDigest } from "../../../lib/backup/snapshot-timer.js";
import { besideRootfs } from "../../../lib/cluster/beside-rootfs.js";
import { FORMAT_VERSION } from "../../../lib/contracts/format-version.js";
import { renderScript } from "../../../lib/host-script/render-script.js";
import type { Step } from "../../../lib/steps/step.js";
export const REMOVE_TIMER_SCRIPT = "services/host-agent/scripts/remove-snapshot-timer.sh";

/** Gives a master the timer that the recipe asks for, which may be none. */
export async function ensureSnapshotTimer(step: Step): Promise<void> {
  const { recipe, command } = step;
  const { snapshots } = recipe;
  if (!snapshots) return step.change({ title: "removing the snapshot timer", text: renderScript(REMOVE_TIMER_SCRIPT) });
  const script = renderScript(SNAPSHOT_SCRIPTS, {
    version: FORMAT_VERSION,
    cluster: command.cluster,
    cluster_id: command.clusterId,
    folder: snapshots.folder || besideRootfs(recipe, "snapshots"),
    keep: snapshots.keep,
  });
  const text = renderScript([REMOVE_TIMER_SCRIPT, "services/host-agent/scripts/add-snapshot-timer.sh"], {
    script,
    every_seconds: snapshots.everySeconds,
    digest: snapshotTimerDigest(recipe),
  });
  await step.change({ title: "setting the snapshot timer", text });
}
