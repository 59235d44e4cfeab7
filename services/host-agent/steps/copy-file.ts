import { Readable } from "node:stream";
import { besideRootfs } from "../../../lib/cluster/rootfs.js";
import { readable } from "../../../lib/format-version.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { openFrames } from "../../../lib/secrets/keyring.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { sendTo, transferMeter } from "../transfer/layers.js";

export async function copyFile(step: Step, connections: ConnectionPool): Promise<void> {
  const { context, command, recipe } = step;
  const { pool } = command;
  const staged = readable("an uploaded file", await INPUT.file.read(step));
  const place = { incoming: besideRootfs(recipe, "incoming"), name: "copy" };
  const text = renderScript("services/host-agent/scripts/receive-file.sh", { ...place, digest: staged.sha256 });
  const meter = transferMeter(step, staged.sizeBytes);
  await sendTo(step, connections, { title: "sending the file", text }, async () => {
    const sealed = await fetchBlob(context, pool, [staged.holder], staged.blob);
    return meter(Readable.from(openFrames(context.keyring, pool, sealed)));
  });
  const terms = { path: INPUT.path.read(step), mode: INPUT.mode.read(step), unpacks: INPUT.unpacks.read(step) };
  const placing = renderScript("services/host-agent/scripts/place-copy.sh", { ...place, ...terms });
  await step.change({ title: "putting the file in place", text: placing }, { name: `copy ${command.dispatch}` });
}
