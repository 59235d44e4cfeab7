import { Readable } from "node:stream";
import { fetchStaged, stagedBackup } from "../../../lib/backup/staged-backup.js";
import { besideRootfs } from "../../../lib/cluster/beside-rootfs.js";
import { required } from "../../../lib/contracts/format-version.js";
import { renderScript } from "../../../lib/host-script/render-script.js";
import { INPUTS } from "../../../lib/steps/phases.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { sendTo, transferMeter } from "./transfer.js";

export async function sendSnapshot(step: Step, connections: ConnectionPool): Promise<void> {
  const { command, context, recipe } = step;
  const staged = await stagedBackup(context, required(command.inputs[INPUTS.backup], "the backup"));
  const text = renderScript("services/host-agent/scripts/receive-file.sh", {
    incoming: besideRootfs(recipe, "restore"),
    name: "snapshot.db",
    digest: staged.snapshotSha256,
  });
  const meter = transferMeter(step, staged.snapshotBytes);
  await sendTo(step, connections, { title: "sending etcd's snapshot", text }, async () =>
    meter(Readable.from(await fetchStaged(context, staged))),
  );
}

/** Leaves a backup's container images beside a replica's store, for `registry-sync` to merge into it. */
export async function sendRegistryBackup(step: Step, connections: ConnectionPool): Promise<void> {
  const { command, context, recipe } = step;
  const staged = await stagedBackup(context, required(command.inputs[INPUTS.backup], "the backup"));
  const place = { pool: staged.pool, holder: staged.registryHolder, blob: staged.registryBlob };
  const text = renderScript("services/host-agent/scripts/receive-registry-backup.sh", { rootfs: recipe.rootfs });
  const meter = transferMeter(step, staged.registryBytes);
  await sendTo(step, connections, { title: "sending the registry's contents", text }, async () =>
    meter(Readable.from(await fetchStaged(context, place))),
  );
}
