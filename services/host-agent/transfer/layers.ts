import { posix } from "node:path";
import { addAbortSignal, pipeline, type Readable, Transform } from "node:stream";
import { architectureOf, besideRootfs, DECOMPRESSOR_FOLDER } from "../../../lib/cluster/rootfs.js";
import type { ImageLayer } from "../../../lib/contracts/types.js";
import { hexOf } from "../../../lib/digest.js";
import { renderScript, type ScriptVariables } from "../../../lib/hosts/render-script.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import { checkExit, type Script, type Step } from "../../../lib/steps/step.js";
import type { ConnectionPool } from "../ssh/connection-pool.js";
import { runScriptOverSsh } from "../ssh/run-script.js";

export interface Meter {
  (source: Readable): Readable;
  /** Counts bytes that did not pass through the meter, such as a layer from another host. */
  count(bytes: number): void;
}

const REPORT_EVERY_MS = 500;

/**
 * Reports the progress of all that a step sends. The time left is estimated from the time spent sending, not unpacking.
 */
export function transferMeter(step: Step, totalBytes: number): Meter {
  let sentBytes = 0;
  let sendingMs = 0;
  let reportedAt = 0;
  let lastChunkAt = Date.now();
  const count = (bytes: number): void => {
    const now = Date.now();
    sentBytes += bytes;
    sendingMs += now - lastChunkAt;
    lastChunkAt = now;
    if (now - reportedAt < REPORT_EVERY_MS && sentBytes !== totalBytes) return;
    reportedAt = now;
    step.report({ sentBytes, totalBytes, secondsLeft: Math.ceil((sendingMs * (totalBytes / sentBytes - 1)) / 1000) });
  };
  const meter = (source: Readable): Readable => {
    lastChunkAt = Date.now();
    const counter = new Transform({
      transform(chunk: Buffer, _encoding, done) {
        count(chunk.length);
        done(null, chunk);
      },
    });
    // The callback ignores errors, because the reader of `counter` receives them.
    return pipeline(source, addAbortSignal(step.signal, counter), () => undefined);
  };
  return Object.assign(meter, { count });
}

/** Runs a script on the step's host, with the data on its standard input. */
export async function sendTo(
  step: Step,
  connections: ConnectionPool,
  script: Script,
  input: () => Promise<Readable>,
): Promise<void> {
  const { host, command, remainingSeconds: deadlineSeconds } = step;
  const request = { host, script: script.text, deadlineSeconds, marker: undefined, secrets: [] };
  checkExit(host, script, await runScriptOverSsh(connections, command.pool, request, { input }));
}

export const shortName = ({ digest }: ImageLayer): string => hexOf(digest).slice(0, 12);

export const sizeOf = (layers: ImageLayer[]): number => layers.reduce((sum, layer) => sum + layer.sizeBytes, 0);

export function filesScript(
  step: Step,
  title: string,
  file: string | string[],
  variables: ScriptVariables = {},
): Script {
  const paths = {
    rootfs: step.recipe.rootfs,
    incoming: besideRootfs(step.recipe, "incoming"),
    previous: besideRootfs(step.recipe, "previous"),
    originals: besideRootfs(step.recipe, "originals"),
  };
  const next = `check the free space under ${step.recipe.dataRoot} on the host, then run the same command again`;
  const files = [file].flat().map((name) => `services/host-agent/scripts/${name}`);
  return { title, next, text: renderScript(files, { ...paths, ...variables }) };
}

/** Returns the host's architecture, and the names of the files that record which layers it has received or unpacked. */
export async function listLayers(step: Step): Promise<{ architecture: string; present: string[] }> {
  const printed = await step.read(filesScript(step, "listing layers", "list-layers.sh"));
  const [machine = "", ...present] = printed.split("\n");
  return { architecture: architectureOf(machine), present };
}

/** Puts a layer in the host's `incoming` folder. */
export function sendLayer(step: Step, connections: ConnectionPool, layer: ImageLayer, meter: Meter): Promise<void> {
  const { command, context, recipe } = step;
  const digest = hexOf(layer.digest);
  const receive = filesScript(step, `sending layer ${shortName(layer)}`, "receive-file.sh", {
    digest,
    name: `${digest}.layer`,
  });
  return sendTo(step, connections, receive, () =>
    fetchBlob(context, command.pool, recipe.imageHolders, layer.digest).then(meter),
  );
}

export interface Unpacking {
  /** `registry` unpacks only the container images, and `files` unpacks everything else. */
  part: "whole" | "files" | "registry";
  /** The layer's position in the image, since an image may hold the same layer twice. */
  position: number;
  /** The name of the file that records on the host that the layer is unpacked. If it is empty, no file is written. */
  note: string;
  rootfs: string;
  /** The host keeps the layer for other hosts to fetch if more than this many bytes are free. */
  keepAbove?: number;
}

/** Returns a script that unpacks a layer from the host's `incoming` folder, by calling `extract_layer`. */
export function unpackingScript(
  step: Step,
  title: string,
  file: string,
  layer: ImageLayer,
  variables: ScriptVariables,
): Script {
  const decompressor_folder = posix.join(step.recipe.rootfs, DECOMPRESSOR_FOLDER);
  const all = { digest: hexOf(layer.digest), gzip: layer.gzip, decompressor_folder, ...variables };
  return filesScript(step, title, ["extract-layer.sh", file], all);
}

export function unpackLayer(
  step: Step,
  layer: ImageLayer,
  { position, keepAbove = 0, ...unpacking }: Unpacking,
): Promise<void> {
  const variables = { deleted: layer.deletedPaths, emptied: layer.emptiedPaths, keep_above: keepAbove, ...unpacking };
  const script = unpackingScript(step, `unpacking layer ${shortName(layer)}`, "unpack-layer.sh", layer, variables);
  return step.change(script, { name: `${step.command.step} ${script.title} ${position}` });
}
