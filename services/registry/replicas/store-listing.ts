import { gunzipSync } from "node:zlib";
import { renderScript, type ScriptVariables } from "../../../lib/hosts/render-script.js";
import type { Script } from "../../../lib/steps/step.js";

/** Renders a script that works on a replica's files. */
export function storeScript(file: string, variables: ScriptVariables & { rootfs: string }): string {
  return renderScript(["services/registry/scripts/store.sh", `services/registry/scripts/${file}`], variables);
}

export const listingScript = (rootfs: string): Script => ({
  title: "listing the registry's files",
  text: storeScript("list-replica.sh", { rootfs }),
});

export const unpackListing = (output: string): StoreListing =>
  parseListing(gunzipSync(Buffer.from(output, "base64")).toString());

export interface StoreFile {
  /** The file's size or, for a tag, the digest that the tag points to. */
  value: string;
  changedAt: number;
}

/** A replica's files, by their paths below docker/registry/v2. */
export type StoreListing = Map<string, StoreFile>;

/** Parses the output of the shell function `list_store`. */
export function parseListing(text: string): StoreListing {
  const rows = text
    .split("\n")
    .filter(Boolean)
    .map((line) => line.split(" "));
  return new Map(rows.map(([path = "", value = "", time]) => [path, { value, changedAt: Number(time) }]));
}

/** Decides which of two copies wins. The rule is the same on every replica, or the replicas would never converge. */
function beats(file: StoreFile, other: StoreFile | undefined): boolean {
  if (!other) return true;
  // A blob is named by its content, so the shorter of two copies is truncated.
  if (!file.value.startsWith("sha256:")) return Number(file.value) > Number(other.value);
  return file.changedAt === other.changedAt ? file.value > other.value : file.changedAt > other.changedAt;
}

/** Returns the paths that the target lacks or has a worse copy of. Of two versions of a tag, the later push wins. */
export function pathsToCopy(source: StoreListing, target: StoreListing): string[] {
  return [...source].filter(([path, file]) => beats(file, target.get(path))).map(([path]) => path);
}
