import { launchFolder, registryLayers } from "../../../lib/cluster/rootfs.js";
import type * as hostFiles from "../../../lib/clusterfile/host-files.js";
import { type FileHost, fileRecipeOf, hasTemplates, renderHostFiles } from "../../../lib/clusterfile/host-files.js";
import { hostAccessCodec } from "../../../lib/contracts/codecs.js";
import { hexOf } from "../../../lib/digest.js";
import { failed, required } from "../../../lib/errors.js";
import { renderCode, renderScript, type ScriptVariables } from "../../../lib/hosts/render-script.js";
import { SETTINGS_SCRIPT } from "../../../lib/hosts/settings/ledger.js";
import { REMOVE_VIRTUAL_IP } from "../../../lib/hosts/virtual-ip.js";
import { isolated } from "../../../lib/service/job-pool.js";
import { INPUT, OUTPUTS } from "../../../lib/steps/inputs.js";
import type { Step, StepOutputs } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import type { LayerExchange } from "../transfer/layer-exchange.js";
import {
  filesScript,
  listLayers,
  sendLayer,
  shortName,
  sizeOf,
  transferMeter,
  type Unpacking,
  unpackingScript,
  unpackLayer,
} from "../transfer/layers.js";
import { REMOVE_TIMER_SCRIPT } from "./snapshot-timer.js";

// A host keeps a layer for other hosts only if it has this many times the image's size free, so that the node has room.
const FREE_SPACE_FACTOR = 6;

/** Sends the layers that the host lacks. Only a registry host gets the container images, of every architecture. */
export async function ensureRootfs(step: Step, exchange: LayerExchange): Promise<StepOutputs> {
  const { command, host, recipe } = step;
  await step.change(
    filesScript(step, "preparing the rootfs", "prepare-rootfs.sh", { image_digest: recipe.imageDigest }),
  );
  const { architecture, present } = await listLayers(step);
  const own = required(recipe.layers[architecture], `the image for ${architecture}`).layers;
  // Unpacking over an existing replica would reset the tags that users have pushed.
  const withRegistry =
    command.registryHosts.some(({ address }) => address === host.address) && !present.includes("replica");
  const foreign = withRegistry ? registryLayers(recipe, architecture).filter((layer) => !own.includes(layer)) : [];
  const noteOf = (position: number, part: Unpacking["part"]): string => `${position}.${part}.unpacked`;
  const due = [...own, ...foreign]
    .map((layer, position) => {
      const part = position >= own.length ? "registry" : withRegistry ? "whole" : "files";
      return { layer, position, part, note: noteOf(position, part) } as const;
    })
    .filter(({ layer }) => withRegistry || !layer.registryOnly)
    .filter(({ note, position }) => !present.includes(note) && !present.includes(noteOf(position, "whole")));
  const arrived = new Set(present);
  const layers = due.map(({ layer }) => layer);
  const lacking = layers.filter(({ digest }) => !arrived.has(`${hexOf(digest)}.layer`));
  await exchange.takePart(step, lacking, async (fetch) => {
    // Each layer arrives while the one before it is unpacked.
    let unpacked: Promise<void> = Promise.resolve();
    for (const [index, { layer, ...unpacking }] of due.entries()) {
      if (layers[index - 1]?.digest === layer.digest) await unpacked;
      const arrival = arrived.delete(`${hexOf(layer.digest)}.layer`) ? false : fetch(layer);
      // If the transfer or the unpacking fails, the other must still end before the step does.
      await Promise.allSettled([unpacked, arrival]);
      await unpacked;
      const keepAbove = (await arrival) ? sizeOf(layers) * FREE_SPACE_FACTOR : 0;
      unpacked = unpackLayer(step, layer, { ...unpacking, rootfs: recipe.rootfs, keepAbove });
    }
    await unpacked;
  });
  return {
    ...(await writeRootfsFiles(step, { image_digest: recipe.imageDigest })),
    [OUTPUTS.image]: recipe.imageDigest,
  };
}

/**
 * Writes the Configs and this host's rendered templates, and restores the image's files that these no longer change.
 */
export async function writeRootfsFiles(step: Step, variables: ScriptVariables = {}): Promise<StepOutputs> {
  const { env } = await step.context.vault.get(hostAccessCodec, step.host.accessRef);
  const rendered = await renderFiles(step, { address: step.host.address, roles: step.host.roles, env });
  if (rendered.problems.length > 0) throw failed(...rendered.problems);
  const files = rendered.files.flatMap(({ path, mode, content }) => [
    path,
    (mode & 0o7777).toString(8),
    Buffer.from(content).toString("base64"),
  ]);
  const all = { files, image_digest: "", ...variables };
  await step.change(filesScript(step, "writing Configs and templates", "write-rootfs-files.sh", all));
  return { [OUTPUTS.files]: rendered.digest };
}

/** Notes the Configs that the plan is about to change, so that the host knows that they are not live yet. */
export async function noteConfigs(step: Step): Promise<void> {
  const variables = { rootfs: step.recipe.rootfs, paths: INPUT.configs.read(step) };
  const text = renderScript([SETTINGS_SCRIPT, "lib/hosts/settings/note-configs.sh"], variables);
  await step.change({ title: "noting the changed Configs", text });
}

/** Leaves the image's container images beside a replica's store, for `registry-sync` to merge into it. */
export async function sendRegistryFiles(step: Step, connections: ConnectionPool): Promise<void> {
  const layers = registryLayers(step.recipe, (await listLayers(step)).architecture);
  const meter = transferMeter(step, sizeOf(layers));
  const movesTags = step.recipe.isAppImage || INPUT.movesTags.read(step);
  for (const layer of layers) {
    const title = `unpacking the container images of layer ${shortName(layer)}`;
    await sendLayer(step, connections, layer, meter);
    await step.change(unpackingScript(step, title, "unpack-registry-files.sh", layer, { moves_tags: movesTags }));
  }
}

export async function removeRootfs(step: Step): Promise<void> {
  const files = [
    ...REMOVE_VIRTUAL_IP,
    REMOVE_TIMER_SCRIPT,
    "lib/hosts/scripts/remove-adopted-rootfs.sh",
    "services/host-agent/scripts/remove-rootfs.sh",
  ];
  await step.change({ title: "removing the rootfs", text: renderScript(files, { rootfs: step.recipe.rootfs }) });
}

/** Templates are users' code, so they run in a job process, where they cannot delay other clusters' steps. */
export async function renderFiles(
  { recipe, command }: Step,
  host: FileHost,
): Promise<ReturnType<typeof renderHostFiles>> {
  if (!hasTemplates(recipe)) return renderHostFiles(recipe, host);
  const jobProcess = isolated<typeof hostFiles>("dist/lib/clusterfile/host-files.js", {
    lane: `cluster ${command.cluster}`,
  });
  return jobProcess.renderHostFiles(fileRecipeOf(recipe), host);
}

// The app's folder is private to root, since Configs and rendered templates may hold secrets.
const PREPARE_APP_FOLDER = `
  copy_aside_edited "$rootfs"
  forget_files "$rootfs"
  grep -qsxF "$image_digest" "$rootfs.image" || { remove_tree "$rootfs" && remove_tree "$originals"; }
  (umask 077 && mkdir -p -- "$rootfs")
  put_file "$rootfs.image" 600 "$image_digest"`;

/** Unpacks an app image in a folder of its own, so that it cannot change the files that the cluster runs on. */
export async function sendAppFiles(step: Step, connections: ConnectionPool): Promise<void> {
  const rootfs = launchFolder(step.recipe);
  const folders = { rootfs, originals: `${rootfs}.originals` };
  const { layers: byArchitecture } = step.recipe;
  // Manifests and scripts suit any architecture.
  const { layers: all = [] } =
    byArchitecture[(await listLayers(step)).architecture] ?? Object.values(byArchitecture)[0] ?? {};
  const layers = all.filter(({ registryOnly }) => !registryOnly);
  await step.change({
    title: "preparing the app's folder",
    text: renderCode(PREPARE_APP_FOLDER, { ...folders, image_digest: step.recipe.imageDigest }),
  });
  const meter = transferMeter(step, sizeOf(layers));
  for (const [position, layer] of layers.entries()) {
    await sendLayer(step, connections, layer, meter);
    await unpackLayer(step, layer, { part: "files", position, note: "", rootfs });
  }
  await writeRootfsFiles(step, folders);
}
