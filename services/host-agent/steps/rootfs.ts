import { besideRootfs } from "../../../lib/cluster/beside-rootfs.js";
import { hostAccessCodec } from "../../../lib/contracts/codecs.js";
import { required } from "../../../lib/contracts/format-version.js";
import type { ImageLayer } from "../../../lib/contracts/types.js";
import { failed } from "../../../lib/errors/slipway-error.js";
import { renderCode, renderScript, type ScriptVariables } from "../../../lib/host-script/render-script.js";
import { architectureOf } from "../../../lib/images/architecture.js";
import { fetchBlob } from "../../../lib/images/image-client.js";
import { Findings } from "../../../lib/rootfs/findings.js";
import { HostFiles } from "../../../lib/rootfs/host-files.js";
import { OUTPUTS } from "../../../lib/steps/phases.js";
import type { Script } from "../../../lib/steps/script-outcome.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { type Meter, sendTo, transferMeter } from "./transfer.js";

const hexOf = (layer: ImageLayer): string => layer.digest.replace("sha256:", "");

function script(step: Step, title: string, file: string, variables: ScriptVariables = {}): Script {
  const paths = {
    rootfs: step.recipe.rootfs,
    incoming: besideRootfs(step.recipe, "incoming"),
    originals: besideRootfs(step.recipe, "originals"),
  };
  const next = `check the free space under ${step.recipe.dataRoot} on the host, then run the same command again`;
  return { title, next, text: renderScript(`services/host-agent/scripts/${file}`, { ...paths, ...variables }) };
}

/** Puts a layer in the host's `incoming` folder. */
function sendLayer(step: Step, connections: ConnectionPool, layer: ImageLayer, meter: Meter): Promise<void> {
  const { command, context, recipe } = step;
  const digest = hexOf(layer);
  const receive = script(step, `sending layer ${digest.slice(0, 12)}`, "receive-file.sh", {
    digest,
    name: `${digest}.layer`,
  });
  return sendTo(step, connections, receive, () =>
    fetchBlob(context, command.pool, recipe.imageHolders, layer.digest).then(meter),
  );
}

async function listLayers(step: Step): Promise<{ layers: ImageLayer[]; present: string[] }> {
  const [machine = "", ...present] = (await step.read(script(step, "listing layers", "list-layers.sh"))).split("\n");
  return { present, ...required(step.recipe.layers[architectureOf(machine)], `the image for ${machine}`) };
}

const sizeOf = (layers: ImageLayer[]): number => layers.reduce((sum, layer) => sum + layer.sizeBytes, 0);

/** Sends the layers that the host lacks, and registry data only to a registry host. */
export async function ensureRootfs(step: Step, connections: ConnectionPool): Promise<StepOutputs> {
  const { command, host, recipe } = step;
  await step.change(script(step, "preparing the rootfs", "prepare-rootfs.sh", { image_digest: recipe.imageDigest }));
  const { layers, present } = await listLayers(step);
  // Unpacking over a replica would set back the tags that users have pushed.
  const withRegistry =
    command.registryHosts.some(({ address }) => address === host.address) && !present.includes("replica");
  const unpackedName = (layer: ImageLayer, whole = withRegistry): string =>
    `${hexOf(layer)}${whole ? ".whole" : ""}.unpacked`;
  const wanted = layers.filter((layer) => withRegistry || !layer.registryOnly);
  const toUnpack = wanted.filter(
    (layer) => !present.includes(unpackedName(layer)) && !present.includes(unpackedName(layer, true)),
  );
  const toSend = toUnpack.filter((layer) => !present.includes(`${hexOf(layer)}.layer`));
  const meter = transferMeter(step, sizeOf(toSend));

  for (const layer of toUnpack) {
    const digest = hexOf(layer);
    if (toSend.includes(layer)) await sendLayer(step, connections, layer, meter);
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
  return writeRootfsFiles(step);
}

/** Writes the Configs and this host's rendered templates, and puts back the files that they no longer change. */
export async function writeRootfsFiles(step: Step): Promise<StepOutputs> {
  const { env } = await step.context.vault.get(hostAccessCodec, step.host.accessRef);
  const [host, hostFiles, findings] = [{ address: step.host.address, env }, new HostFiles(step.recipe), new Findings()];
  const files = hostFiles
    .filesOf(host, findings)
    .flatMap(({ path, mode, content }) => [path, (mode & 0o7777).toString(8), Buffer.from(content).toString("base64")]);
  if (findings.problems.length > 0) throw failed(...findings.problems);
  await step.change(script(step, "writing Configs and templates", "write-rootfs-files.sh", { files }));
  return { [OUTPUTS.files]: hostFiles.digestOf(host, findings) };
}

/** Leaves the image's container images beside a replica's store, for `registry-sync` to merge into it. */
export async function sendRegistryFiles(step: Step, connections: ConnectionPool): Promise<void> {
  const layers = (await listLayers(step)).layers.filter((layer) => layer.hasRegistryFiles);
  const meter = transferMeter(step, sizeOf(layers));
  for (const layer of layers) {
    const variables = { digest: hexOf(layer), gzip: layer.gzip };
    const title = `unpacking the container images of layer ${variables.digest.slice(0, 12)}`;
    await sendLayer(step, connections, layer, meter);
    await step.change(script(step, title, "unpack-registry-files.sh", variables));
  }
}

export async function removeRootfs(step: Step): Promise<void> {
  await step.change({ title: "removing the rootfs", text: renderCode('rm -rf "$state/layers"; release rootfs') });
}
