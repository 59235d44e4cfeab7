import { randomUUID } from "node:crypto";
import { addAbortSignal, Readable } from "node:stream";
import { fetchStaged, stagedBackup } from "../../../lib/backup/staged-backup.js";
import { takeBackup } from "../../../lib/backup/take-backup.js";
import { distributionOf } from "../../../lib/cluster/distribution.js";
import { besideRootfs } from "../../../lib/cluster/rootfs.js";
import { certificateAuthorityCodec } from "../../../lib/contracts/codecs.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { observeCluster } from "../../../lib/service/calls.js";
import { callService } from "../../../lib/service/link-calls.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { sendTo, transferMeter } from "../transfer/layers.js";

/** Leaves a backup of the cluster on the step's master. */
export async function saveBackup(step: Step, connections: ConnectionPool): Promise<void> {
  const { context, command, recipe } = step;
  const { pool, clusterId, gateways, inputs } = command;
  const path = INPUT.upgradeBackup.require(step).slice(step.host.address.length + 1);
  const script = (file: string, more: Record<string, string | boolean>): string =>
    renderScript(`services/host-agent/scripts/${file}`, { path, ...more });
  const partial = `${path}.${randomUUID()}.partial`;
  const { hasOwnBackupTool } = distributionOf(recipe);
  if (!hasOwnBackupTool) {
    const authority = inputs[OUTPUTS.registryAuthority];
    const registryAuthority = authority ? await context.vault.get(certificateAuthorityCodec, authority) : undefined;
    const live = await callService(context, pool, observeCluster, { gateways });
    const pieces = takeBackup(context, pool, { clusterId, gateways, live, registryAuthority });
    // The first piece is read here, so that a refused backup is not reported as a broken transfer.
    const first = await pieces.next();
    const source = Readable.from(pieces, { objectMode: false }).on("error", () => undefined);
    const input = addAbortSignal(step.signal, source);
    input.unshift(first.value);
    const receive = { title: "receiving the backup", text: script("receive-backup.sh", { partial }) };
    await sendTo(step, connections, receive, async () => input).finally(() => input.destroy());
  }
  await step.change({
    title: "keeping the backup",
    text: script("keep-backup.sh", { partial, is_k0s: hasOwnBackupTool }),
  });
  step.note(`the backup is stored at ${path}`);
}

export async function sendSnapshot(step: Step, connections: ConnectionPool): Promise<void> {
  const { context, recipe } = step;
  const staged = await stagedBackup(context, INPUT.backup.require(step));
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
  const { context, recipe } = step;
  const staged = await stagedBackup(context, INPUT.backup.require(step));
  const place = { pool: staged.pool, holder: staged.registryHolder, blob: staged.registryBlob };
  const text = renderScript("services/host-agent/scripts/receive-registry-backup.sh", { rootfs: recipe.rootfs });
  const meter = transferMeter(step, staged.registryBytes);
  await sendTo(step, connections, { title: "sending the registry's contents", text }, async () =>
    meter(Readable.from(await fetchStaged(context, place))),
  );
}
