import { randomUUID } from "node:crypto";
import { addAbortSignal, Readable } from "node:stream";
import { takeBackup } from "../../../lib/backup/take-backup.js";
import { certificateAuthorityCodec } from "../../../lib/contracts/codecs.js";
import { required } from "../../../lib/contracts/format-version.js";
import { renderScript } from "../../../lib/host-script/render-script.js";
import { observeCluster } from "../../../lib/link/calls.js";
import { callService } from "../../../lib/link/link-call.js";
import { runsK0s } from "../../../lib/runtimes/index.js";
import { INPUTS, OUTPUTS } from "../../../lib/steps/phases.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { sendTo } from "./transfer.js";

/** Leaves a backup of the cluster on the step's master. */
export async function saveBackup(step: Step, connections: ConnectionPool): Promise<void> {
  const { context, command, recipe } = step;
  const { pool, clusterId, gateways, inputs } = command;
  const path = required(inputs[INPUTS.upgradeBackup], "the backup's place").slice(step.host.address.length + 1);
  const script = (file: string, more: Record<string, string | boolean>): string =>
    renderScript(`services/host-agent/scripts/${file}`, { path, ...more });
  const partial = `${path}.${randomUUID()}.partial`;
  if (!runsK0s(recipe)) {
    const authority = inputs[OUTPUTS.registryAuthority];
    const registryAuthority = authority ? await context.vault.get(certificateAuthorityCodec, authority) : undefined;
    const live = await callService(context, pool, observeCluster, { gateways });
    const pieces = takeBackup(context, pool, { clusterId, gateways, live, registryAuthority });
    // Asked here, so that a refusal is not taken for a broken transfer.
    const first = await pieces.next();
    const input = addAbortSignal(
      step.signal,
      Readable.from(pieces, { objectMode: false }).on("error", () => undefined),
    );
    input.unshift(first.value);
    const receive = { title: "receiving the backup", text: script("receive-backup.sh", { partial }) };
    await sendTo(step, connections, receive, async () => input).finally(() => input.destroy());
  }
  await step.change({
    title: "keeping the backup",
    text: script("keep-backup.sh", { partial, is_k0s: runsK0s(recipe) }),
  });
  step.note(`the backup is ${path}`);
}
