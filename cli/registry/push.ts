import { existsSync } from "node:fs";
import type { GetClusterRequest, PushImagesRequest, PushImagesResponse } from "../../lib/contracts/types.js";
import { Mirrors } from "../../lib/download/downloads.js";
import { badInput } from "../../lib/errors.js";
import type { Descriptor } from "../../lib/images/documents.js";
import { readImage } from "../../lib/images/read-image.js";
import { parseReference, type Reference } from "../../lib/images/reference.js";
import { connectRegistry } from "../../lib/images/registry-client.js";
import { registrySource, writeArchive } from "../../lib/images/transfer-image.js";
import { openArchive } from "../arguments/local-files.js";
import { byteBar } from "../output/byte-bar.js";
import type { Session } from "../session/session.js";

export interface Archive {
  content: AsyncIterable<Uint8Array>;
  sizeBytes: number;
}

export interface PullOptions {
  insecure?: boolean;
  mirror?: string[];
  /** The architectures to copy. By default, all of the image's are copied. */
  platform?: string[];
}

export function checkName(name: string): Reference {
  const reference = parseReference(name);
  if (reference) return reference;
  const message = `${JSON.stringify(name)} is not a valid image name`;
  throw badInput({ code: "BAD_IMAGE_NAME", message, next: "write it in lower case, as in team/shop:v1" });
}

/** `source` is an archive's path or an image's name. A mistyped path is never looked up as a name. */
export async function openSource(source: string, { insecure, mirror = [], platform }: PullOptions): Promise<Archive> {
  if (existsSync(source) || /^[./~]|\.(tar|tgz|gz|oci)$/.test(source)) {
    if (!platform) return openArchive(source);
    const message = "an archive is pushed with every platform that it holds";
    throw badInput({ code: "USAGE", message, next: "leave out --platform" });
  }
  const reference = checkName(source);
  const registry = await connectRegistry(reference.registry, { insecure }, new Mirrors(mirror).of(reference.registry));
  const choose = (entries: Descriptor[]): Descriptor[] => {
    const lacking = platform?.find((wanted) => !entries.some((entry) => entry.platform?.architecture === wanted));
    if (!lacking) return entries.filter((entry) => platform?.includes(entry.platform?.architecture ?? "") ?? true);
    throw badInput({ code: "WRONG_ARCHITECTURE", message: `${source} has no ${lacking}`, next: "correct --platform" });
  };
  const image = await readImage(await registrySource(registry, reference), choose);
  const { repository, tag, digest } = reference;
  return writeArchive(`${reference.registry}/${repository}${tag ? `:${tag}` : `@${digest}`}`, image, new Set());
}

/** Pushes an archive to the cluster's registry. If `name` is empty, the names in the archive are used. */
export async function pushArchive(
  { api, output }: Session,
  target: GetClusterRequest,
  name: string,
  { content, sizeBytes }: Archive,
): Promise<PushImagesResponse> {
  async function* pieces(): AsyncGenerator<PushImagesRequest> {
    yield { ...target, name, chunk: new Uint8Array() };
    for await (const chunk of byteBar(output, name || "Sending", () => sizeBytes)(content))
      yield { cluster: "", clusterfile: undefined, name: "", chunk };
    if (output.canRedraw) output.redraw(["Copying to the replicas"]);
  }
  try {
    return await api.registry.pushImages(pieces());
  } finally {
    output.redraw([]);
  }
}
