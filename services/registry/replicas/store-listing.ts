import { gunzipSync } from "node:zlib";
import { renderScript, type ScriptVariables } from "../../../lib/host-script/render-script.js";
import type { Script } from "../../../lib/steps/script-outcome.js";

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

export interface StoreFile {
  /** A size or, of a tag, the digest that it names. */
  value: string;
  changedAt: number;
}

/** By path below docker/registry/v2. */
export type StoreListing = Map<string, StoreFile>;

/** From what `list_store` prints. */
export function parseListing(text: string): StoreListing {
  const rows = text
    .split("\n")
    .filter(Boolean)
    .map((line) => line.split(" "));
  return new Map(rows.map(([path = "", value = "", time]) => [path, { value, changedAt: Number(time) }]));
}

/** Every replica must judge alike, or they would never come to agree. */
function beats(file: StoreFile, other: StoreFile | undefined): boolean {
  if (!other) return true;
  // A blob is named by its content, so the shorter of two was cut off.
  if (!file.value.startsWith("sha256:")) return Number(file.value) > Number(other.value);
  return file.changedAt === other.changedAt ? file.value > other.value : file.changedAt > other.changedAt;
}

/** The paths that a replica lacks or has a worse copy of. Of two tags, the one pushed last wins. */
export function pathsToCopy(source: StoreListing, target: StoreListing): string[] {
  return [...source].filter(([path, file]) => beats(file, target.get(path))).map(([path]) => path);
}
