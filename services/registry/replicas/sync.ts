import type { Host, ReplicasQuery } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { FIND_PREDECESSOR } from "../../../lib/hosts/predecessor.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { downloadOutput, pipeScripts } from "../../../lib/service/calls.js";
import { callService, downloadFrom } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { checkExit, readFromHost, type Step } from "../../../lib/steps/step.js";
import { listingScript, pathsToCopy, type StoreListing, storeScript, unpackListing } from "./store-listing.js";

// The phases `registry-files` and `send-registry` leave their container images in this folder.
const FROM_THE_IMAGE = "image/registry/docker/registry/v2";

async function list(step: Step, host: Host): Promise<StoreListing> {
  return unpackListing(await step.read(listingScript(step.recipe.rootfs), host));
}

function merge(step: Step, arrival: string, origin: string): Promise<void> {
  const text = storeScript("merge-arrival.sh", { rootfs: step.recipe.rootfs, arrival });
  const next = `if a blob failed its checksum, delete that file from the registry's folder on ${origin}; then run the same command again`;
  return step.change(
    { title: `adding the images from ${origin}`, text, next },
    { name: `merge ${step.command.dispatch} ${arrival}` },
  );
}

async function copy(step: Step, source: Host, paths: string[]): Promise<void> {
  const { command, context, host, recipe } = step;
  const arrival = `${command.dispatch}-${source.address}`;
  const variables = { rootfs: recipe.rootfs, arrival };
  const send = { title: "sending the registry's files", text: storeScript("send-files.sh", { ...variables, paths }) };
  const receive = {
    title: `receiving images from ${source.address}`,
    text: storeScript("receive-files.sh", variables),
  };
  const limits = { deadlineSeconds: step.remainingSeconds, marker: undefined, secrets: [] };
  await step.confirm();
  const { from, to } = await callService(context, command.pool, pipeScripts, {
    from: { ...limits, host: source, script: send.text },
    to: { ...limits, host, script: receive.text },
  });
  if (from) checkExit(source, send, from);
  checkExit(host, receive, required(to, "the copy's outcome"));
  await merge(step, arrival, source.address);
  step.note(`copied ${paths.length} files from ${source.address}`);
}

export async function takeOldImages(step: Step): Promise<void> {
  const files = [
    FIND_PREDECESSOR,
    "services/registry/scripts/store.sh",
    "services/registry/scripts/take-old-images.sh",
  ];
  const text = renderScript(files, { rootfs: step.recipe.rootfs });
  const next =
    "if a blob failed its checksum, delete that file from the earlier registry; then run the same command again";
  await step.change({ title: "copying the earlier registry's images", text, next });
}

/** Copies to a replica whatever the other replicas hold. No image is deleted. */
export async function syncReplica(step: Step): Promise<void> {
  const { command, host, recipe } = step;
  await merge(step, FROM_THE_IMAGE, "the cluster image");
  for (const source of command.registrySources.filter(({ address }) => address !== host.address)) {
    const [theirs, ours] = await Promise.all([list(step, source), list(step, host)]);
    const paths = pathsToCopy(theirs, ours);
    if (paths.length > 0) await copy(step, source, paths);
  }
  await step.change({
    title: "noting the registry's files",
    text: storeScript("finish-sync.sh", { rootfs: recipe.rootfs }),
  });
}

const SENDING_SECONDS: number = 12 * 3_600;

/**
 * Streams the registry's contents. The replicas may differ, so each one sends the files that the earlier ones lacked.
 */
export async function* registryContents(
  context: ServiceContext,
  pool: string,
  { hosts, rootfs }: ReplicasQuery,
): AsyncGenerator<Uint8Array> {
  const sent: StoreListing = new Map();
  for (const host of hosts) {
    const listing = unpackListing(await readFromHost({ context, pool, host }, listingScript(rootfs), 600));
    const paths = new Set(pathsToCopy(listing, sent));
    if (paths.size === 0) continue;
    for (const [path, file] of listing) if (paths.has(path)) sent.set(path, file);
    const script = storeScript("send-files.sh", { rootfs, paths: [...paths] });
    const request = { host, script, deadlineSeconds: SENDING_SECONDS, marker: undefined, secrets: [] };
    yield* downloadFrom(context, pool, downloadOutput, request);
  }
}
