import { posix } from "node:path";
import { addAbortSignal, pipeline, type Readable, Transform } from "node:stream";
import { required } from "../../../lib/contracts/format-version.js";
import type { ImageLayer } from "../../../lib/contracts/types.js";
import { renderCode, renderScript, type ScriptVariables } from "../../../lib/host-script/render-script.js";
import { fetchBlob } from "../../../lib/images/image-client.js";
import { checkExit, type Script } from "../../../lib/steps/script-outcome.js";
import type { Step } from "../../../lib/steps/step.js";
import { architectureOf } from "../observe-host.js";
import { runScriptOverSsh } from "../run-script.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";

const REPORT_EVERY_MS = 500;

const hexOf = (layer: ImageLayer): string => layer.digest.replace("sha256:", "");

function script(step: Step, title: string, file: string, variables: ScriptVariables = {}): Script {
  const { rootfs } = step.recipe;
  const paths = { rootfs, incoming: posix.join(posix.dirname(rootfs), "incoming") };
  const next = `check the free space under ${step.recipe.dataRoot} on the host, then run the same command again`;
  return { title, next, text: renderScript(`services/host-agent/scripts/${file}`, { ...paths, ...variables }) };
}

/** Counts bytes over all of a host's layers. Time left goes by the time spent sending, not unpacking. */
function transferMeter(step: Step, totalBytes: number): (source: Readable) => Readable {
  let sentBytes = 0;
  let sendingMs = 0;
  let reportedAt = 0;
  return (source) => {
    let lastChunkAt = Date.now();
    const counter = new Transform({
      transform(chunk: Buffer, _encoding, done) {
        const now = Date.now();
        sentBytes += chunk.length;
        sendingMs += now - lastChunkAt;
        lastChunkAt = now;
        if (now - reportedAt >= REPORT_EVERY_MS || sentBytes === totalBytes) {
          reportedAt = now;
          step.reportTransfer(sentBytes, totalBytes, Math.ceil((sendingMs * (totalBytes / sentBytes - 1)) / 1000));
        }
        done(null, chunk);
      },
    });
    // The reader of `counter` sees any error.
    return pipeline(source, addAbortSignal(step.signal, counter), () => undefined);
  };
}

/** Sends the layers that the host lacks, and registry data only to a registry host. */
export async function ensureRootfs(step: Step, connections: ConnectionPool): Promise<void> {
  const { command, context, host, recipe } = step;
  const withRegistry = command.registryHosts.some(({ address }) => address === host.address);
  const unpackedName = (layer: ImageLayer): string => `${hexOf(layer)}${withRegistry ? ".whole" : ""}.unpacked`;

  await step.change(script(step, "preparing the rootfs", "prepare-rootfs.sh", { image_digest: recipe.imageDigest }));
  const [machine = "", ...present] = (await step.read(script(step, "listing layers", "list-layers.sh"))).split("\n");
  const { layers } = required(recipe.layers[architectureOf(machine)], `the image for ${machine}`);
  const wanted = layers.filter((layer) => withRegistry || !layer.registryOnly);
  const toUnpack = wanted.filter((layer) => !present.includes(unpackedName(layer)));
  const toSend = toUnpack.filter((layer) => !present.includes(`${hexOf(layer)}.layer`));
  const meter = transferMeter(
    step,
    toSend.reduce((sum, layer) => sum + layer.sizeBytes, 0),
  );

  for (const layer of toUnpack) {
    const digest = hexOf(layer);
    if (toSend.includes(layer)) {
      const receive = script(step, `sending layer ${digest.slice(0, 12)}`, "receive-layer.sh", { digest });
      const deadlineSeconds = step.remainingSeconds;
      const request = { host, script: receive.text, deadlineSeconds, marker: undefined, secrets: [] };
      const blob = (): Promise<Readable> =>
        fetchBlob(context, command.pool, recipe.imageHolders, layer.digest).then(meter);
      checkExit(host, receive, await runScriptOverSsh(connections, command.pool, request, blob));
    }
    const variables = {
      digest,
      gzip: layer.gzip,
      deleted: layer.deletedPaths,
      emptied: layer.emptiedPaths,
      with_registry: withRegistry,
      unpacked_name: unpackedName(layer),
    };
    await step.change(script(step, `unpacking layer ${digest.slice(0, 12)}`, "unpack-layer.sh", variables));
  }

  const files = recipe.files.flatMap(({ path, mode, content }) => [
    path,
    (mode & 0o7777).toString(8),
    Buffer.from(content).toString("base64"),
  ]);
  await step.change(script(step, "writing Configs and templates", "write-rootfs-files.sh", { files }));
}

export async function removeRootfs(step: Step): Promise<void> {
  await step.change({ title: "removing the rootfs", text: renderCode('rm -rf "$state/layers"; release rootfs') });
}
