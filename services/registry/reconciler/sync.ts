import { required } from "../../../lib/contracts/format-version.js";
import type { Host, RunRequest } from "../../../lib/contracts/types.js";
import { pipeScripts } from "../../../lib/link/calls.js";
import { callService } from "../../../lib/link/link-call.js";
import { checkExit, type Script } from "../../../lib/steps/script-outcome.js";
import type { Step } from "../../../lib/steps/step.js";
import { pathsToCopy, type StoreListing } from "./store-listing.js";
import { listingScript, storeScript, unpackListing } from "./store-script.js";

// Where `registry-files` and `send-registry` leave them.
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
  const deadlineSeconds = step.remainingSeconds;
  const on = (at: Host, { text }: Script): RunRequest => ({
    host: at,
    script: text,
    deadlineSeconds,
    marker: undefined,
    secrets: [],
  });
  await step.confirm();
  const { from, to } = await callService(context, command.pool, pipeScripts, {
    from: on(source, send),
    to: on(host, receive),
  });
  if (from) checkExit(source, send, from);
  checkExit(host, receive, required(to, "the copy's outcome"));
  await merge(step, arrival, source.address);
  step.note(`copied ${paths.length} files from ${source.address}`);
}

/** Gives a replica whatever the others hold. It deletes no image. */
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
