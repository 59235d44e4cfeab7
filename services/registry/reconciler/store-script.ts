import { gunzipSync } from "node:zlib";
import { renderScript, type ScriptVariables } from "../../../lib/host-script/render-script.js";
import type { Script } from "../../../lib/steps/script-outcome.js";
import type { StoreListing } from "./store-listing.js";
import { parseListing } from "./store-listing.js";

/** A script that works on a replica's files. */
export function storeScript(file: string, variables: ScriptVariables & { rootfs: string }): string {
  return renderScript(
    ["store.sh", file].map((name) => `services/registry/scripts/${name}`),
    variables,
  );
}

export const listingScript = (rootfs: string): Script => ({
  title: "listing the registry's files",
  text: storeScript("list-replica.sh", { rootfs }),
});

export const unpackListing = (output: string): StoreListing =>
  parseListing(gunzipSync(Buffer.from(output, "base64")).toString());
