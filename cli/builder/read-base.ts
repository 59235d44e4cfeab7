import { Findings } from "../../lib/clusterfile/report.js";
import type { Image } from "../../lib/contracts/types.js";
import { badInput } from "../../lib/errors.js";
import type { BlobStore } from "../../lib/images/blob-store.js";
import { type Extension, readExtension } from "../../lib/images/extension.js";
import { FileTree } from "../../lib/images/file-tree.js";
import { EXTENSION_ANNOTATION } from "../../lib/images/labels.js";
import type { Layer } from "../../lib/images/layer.js";
import { type ImageSource, readImage, readLayer } from "../../lib/images/read-image.js";
import { REGISTRY_FOLDER } from "../../lib/images/registry-files.js";
import { InstructionError } from "./kubefile/instruction.js";

export interface StoredBase {
  image: Image;
  source: ImageSource;
}

/** What a build starts from. */
export interface Base {
  layers: Layer[];
  /** The base's files, without the container images, which no instruction reads. */
  rootfs: FileTree;
  labels: Record<string, string>;
  /** The extension is undefined for `scratch` and for an ordinary container image. */
  extension: Extension | undefined;
}

export async function readBase(
  stored: StoredBase | undefined,
  architecture: string,
  scratch: BlobStore,
): Promise<Base> {
  const rootfs = new FileTree();
  if (!stored) return { layers: [], rootfs, labels: {}, extension: undefined };
  const { image, source } = stored;
  const platform = (await readImage(source)).platforms.find((each) => each.architecture === architecture);
  if (!platform) {
    const message = `${image.name} is for ${image.architectures.join(", ")}, and not for ${architecture}`;
    throw new InstructionError(message, "use a base that has it, or another --platform");
  }
  for (const layer of platform.layers) {
    const { registryOnly } = image.layers.find(({ digest }) => digest === layer.digest) ?? {};
    if (!registryOnly) await rootfs.unpack(readLayer(source, layer), scratch, REGISTRY_FOLDER);
  }
  const [json, findings] = [platform.manifest.value.annotations?.[EXTENSION_ANNOTATION], new Findings()];
  const extension = json ? readExtension(json, findings) : undefined;
  if (findings.problems.length > 0) throw badInput(...findings.problems);
  const { rootfs: { diff_ids: diffIds = [] } = {}, config } = platform.config.value;
  const layers = platform.layers.map(({ mediaType, digest, size }, index) => ({
    // An OCI manifest must not name Docker's type for the same bytes.
    mediaType: mediaType?.includes("docker") ? undefined : mediaType,
    ...{ digest, size, diffId: diffIds[index] ?? "" },
  }));
  return { layers, rootfs, labels: config?.Labels ?? {}, extension };
}
