import { open } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { loadClusterfile, readLocalBytes, readLocalFile } from "../../lib/client/local-inputs.js";
import type { ParsedClusterfile } from "../../lib/clusterfile/parse-clusterfile.js";
import type { Clusterfile, GetClusterRequest } from "../../lib/contracts/types.js";
import { CHUNK_BYTES, unreadable } from "../../lib/files.js";
import type { FileFlags } from "./options.js";

export { ClientSource, readClusterfileBytes, withLocalInputs } from "../../lib/client/local-inputs.js";
export { loadClusterfile, readLocalFile };

/** A byte-order mark stays part of a passphrase, or what was encrypted with such a file would no longer open. */
export const readPassphraseFile = (path: string): string =>
  readLocalBytes(path)
    .toString()
    .replace(/\r?\n$/, "");

/** Parses a Clusterfile with just what a request carries, as the server will. */
export async function parseAsSent({ name, content, local, bases }: Clusterfile): Promise<ParsedClusterfile> {
  const { parseClusterfile } = await import("../../lib/clusterfile/parse-clusterfile.js");
  const { sourceOf } = await import("../../lib/clusterfile/local-source.js");
  const { basesIn } = await import("../../lib/clusterfile/bases/read-with-bases.js");
  return parseClusterfile(name, content ?? new Uint8Array(), sourceOf(local), undefined, basesIn(bases));
}

/** Returns the Clusterfile's image and its app images, or none if it has errors, so that nothing is pulled for it. */
export async function imagesNamedIn(clusterfile: Clusterfile): Promise<string[]> {
  const { spec, problems } = await parseAsSent(clusterfile);
  return spec && problems.length === 0 ? [spec, ...spec.apps].flatMap(({ image }) => image || []) : [];
}

/** Returns the name of the cluster's own image, or "". */
export const imageNamedIn = async (clusterfile: Clusterfile): Promise<string> =>
  (await imagesNamedIn(clusterfile))[0] ?? "";

/** Returns the fields by which a request names its cluster. */
export async function targetOf(flags: FileFlags): Promise<GetClusterRequest> {
  return { cluster: flags.cluster ?? "", clusterfile: flags.file ? await loadClusterfile(flags.file) : undefined };
}

export async function openArchive(file: string): Promise<{ content: AsyncIterable<Uint8Array>; sizeBytes: number }> {
  try {
    const archive = await open(file);
    const stats = await archive.stat();
    if (stats.isDirectory()) throw Object.assign(new Error(), { code: "EISDIR" });
    return { content: archive.createReadStream({ highWaterMark: CHUNK_BYTES }), sizeBytes: stats.size };
  } catch (error) {
    throw unreadable(file, error);
  }
}

/** Reads a kubeconfig and inlines the files that it refers to. Returns "" if there is no path. */
export async function loadKubeconfig(path: string | undefined): Promise<string> {
  if (!path) return "";
  const { selfContained } = await import("../../lib/config/kubeconfig.js");
  return selfContained(readLocalFile(path), (file) => readLocalFile(resolve(dirname(path), file))).text;
}
