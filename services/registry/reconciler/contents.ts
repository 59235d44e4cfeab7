import type { ReplicasQuery } from "../../../lib/contracts/types.js";
import { downloadOutput } from "../../../lib/link/calls.js";
import { downloadFrom } from "../../../lib/link/link-download.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { readFromHost } from "../../../lib/steps/read-from-host.js";
import type { StoreListing } from "./store-listing.js";
import { pathsToCopy } from "./store-listing.js";
import { listingScript, storeScript, unpackListing } from "./store-script.js";

const SENDING_SECONDS: number = 12 * 3_600;

/** A push reaches only one replica, so each gives what the ones before it lack. */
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
