import { readFile } from "node:fs/promises";
import { Readable } from "node:stream";
import { RUN_AGE_SCRIPT, SNAPSHOT_SCRIPTS, snapshotTimerDigest } from "../../../lib/backup/master-files.js";
import { architectureOf, besideRootfs } from "../../../lib/cluster/rootfs.js";
import { sha256 } from "../../../lib/digest.js";
import { locateAge } from "../../../lib/download/locate-age.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import { renderCode, renderScript } from "../../../lib/hosts/render-script.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { sendTo } from "../transfer/layers.js";

export const REMOVE_TIMER_SCRIPT = "services/host-agent/scripts/remove-snapshot-timer.sh";

// This lies outside the timer's own folder, which is deleted and created again.
const AGE_INCOMING = "/var/lib/slipway/incoming-age";

async function sendAge(step: Step, connections: ConnectionPool): Promise<void> {
  const machine = await step.read({ title: "reading the architecture", text: renderCode("uname -m") });
  const archive = await readFile(await locateAge(architectureOf(machine.trim())));
  const text = renderScript("services/host-agent/scripts/receive-file.sh", {
    incoming: AGE_INCOMING,
    name: "age.tar.gz",
    digest: sha256(archive),
  });
  await sendTo(step, connections, { title: "sending the age program", text }, async () => Readable.from([archive]));
}

/** Installs the snapshot timer that the recipe asks for on a master, or removes the timer if the recipe has none. */
export async function ensureSnapshotTimer(step: Step, connections: ConnectionPool): Promise<void> {
  const { recipe, command } = step;
  const { snapshots } = recipe;
  if (!snapshots) return step.change({ title: "removing the snapshot timer", text: renderScript(REMOVE_TIMER_SCRIPT) });
  const { recipients } = snapshots;
  const encrypts = recipients.length > 0;
  if (encrypts) await sendAge(step, connections);
  const script = renderScript(SNAPSHOT_SCRIPTS, {
    version: FORMAT_VERSION,
    cluster: command.cluster,
    cluster_id: command.clusterId,
    folder: snapshots.folder || besideRootfs(recipe, "snapshots"),
    work: besideRootfs(recipe, "snapshot-work"),
    keep: snapshots.keep,
    recipients,
    own_address: step.host.address,
  });
  const unpacking = encrypts ? [RUN_AGE_SCRIPT, "services/host-agent/scripts/unpack-age.sh"] : [];
  const text = renderScript([...unpacking, REMOVE_TIMER_SCRIPT, "services/host-agent/scripts/add-snapshot-timer.sh"], {
    script,
    recipients,
    incoming: AGE_INCOMING,
    every_seconds: snapshots.everySeconds,
    digest: snapshotTimerDigest(recipe),
  });
  await step.change({ title: "setting the snapshot timer", text });
}
