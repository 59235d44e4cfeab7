import { imageContentsCodec } from "../../../lib/contracts/codecs.js";
import { FORMAT_VERSION } from "../../../lib/contracts/format-version.js";
import type { Image, ImagePlatform } from "../../../lib/contracts/types.js";
import { badInput, codeOf, messageOf, SlipwayError } from "../../../lib/errors/slipway-error.js";
import { readExtension } from "../../../lib/images/extension.js";
import { checkImageName } from "../../../lib/images/image-name.js";
import { EXTENSION_ANNOTATION } from "../../../lib/images/labels.js";
import { refuseOldImage } from "../../../lib/images/sealer-0.8.js";
import type { BlobStore } from "../../../lib/oci/blob-store.js";
import { isAttestation } from "../../../lib/oci/documents.js";
import { layersOf, type ReadImage, readImage } from "../../../lib/oci/read-image.js";
import { Findings } from "../../../lib/rootfs/findings.js";
import { badArchive } from "../../../lib/tar/read-tar.js";
import { indexLayers } from "./index-layers.js";
import { storedSource } from "./stored-source.js";
import { unpackArchive } from "./unpack-archive.js";

/** Adds a layer of an image that is in the store already. False if none has it. */
export type Borrow = (digest: string) => Promise<boolean>;

async function completeLayers(image: ReadImage, blobs: BlobStore, borrow: Borrow): Promise<void> {
  for (const { digest, size } of layersOf(image)) {
    if (!blobs.has(digest) && !(await borrow(digest))) {
      throw badInput({
        code: "LAYER_MISSING",
        message: `the layer ${digest} is neither in the archive nor in the store`,
        next: "if it was saved with --since, load that older image first; otherwise save it again",
      });
    }
    if ((await blobs.sizeOf(digest)) !== size) throw badArchive(`the layer ${digest} does not have its stated size`);
  }
}

async function indexPlatforms(image: ReadImage, blobs: BlobStore): Promise<ImagePlatform[]> {
  const platforms: ImagePlatform[] = [];
  for (const { manifest, config, layers, architecture } of image.platforms) {
    if (isAttestation(manifest.descriptor)) continue;
    platforms.push({
      architecture,
      labels: config.value.config?.Labels ?? {},
      extension: manifest.value.annotations?.[EXTENSION_ANNOTATION] ?? "",
      ...(await indexLayers(
        blobs,
        layers.map(({ digest }) => digest),
      )),
    });
  }
  if (platforms.length === 0) throw badArchive("its index names no platform");
  return platforms;
}

function summarise(name: string, digest: string, platforms: ImagePlatform[]): Image {
  const layers = [...new Map(platforms.flatMap((each) => each.layers).map((layer) => [layer.digest, layer])).values()];
  // What is wrong with it is reported when it is used.
  const extension = readExtension(platforms[0]?.extension ?? "", new Findings());
  return {
    name,
    digest,
    sizeBytes: layers.reduce((sum, layer) => sum + layer.sizeBytes, 0),
    architectures: platforms.map(({ architecture }) => architecture),
    labels: platforms[0]?.labels ?? {},
    type: extension?.type ?? "",
    apps: [...(extension?.apps.keys() ?? [])],
    containerImages: [...new Set(platforms.flatMap(({ containerImages }) => Object.keys(containerImages)))].sort(),
    layers,
  };
}

/** Verifies an archive into `blobs`, which the caller keeps only if this succeeds. */
export async function importArchive(
  archive: AsyncIterable<Uint8Array>,
  givenName: string,
  blobs: BlobStore,
  borrow: Borrow,
): Promise<{ image: Image; contentsDigest: string }> {
  try {
    if (givenName) checkImageName(givenName);
    const { digest, name } = await unpackArchive(archive, blobs);
    const read = await readImage(storedSource(blobs, digest));
    refuseOldImage(read);
    if (!givenName) checkImageName(name, "give a name such as kubernetes:v1.34.3 with --name");
    await completeLayers(read, blobs, borrow);
    const platforms = await indexPlatforms(read, blobs);
    return {
      image: summarise(givenName || name, digest, platforms),
      contentsDigest: await blobs.add([imageContentsCodec.encode({ version: FORMAT_VERSION, platforms })]),
    };
  } catch (error) {
    const ourDiskFailed = /^E(NOSPC|DQUOT|ACCES|ROFS|IO)$/.test(String(codeOf(error)));
    throw error instanceof SlipwayError || ourDiskFailed ? error : badArchive(messageOf(error));
  }
}
