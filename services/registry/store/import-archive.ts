import { imageContentsCodec } from "../../../lib/contracts/codecs.js";
import { FORMAT_VERSION } from "../../../lib/contracts/format-version.js";
import type { Image, ImagePlatform } from "../../../lib/contracts/types.js";
import { badInput, codeOf, messageOf, SlipwayError } from "../../../lib/errors/slipway-error.js";
import { isImageName } from "../../../lib/images/image-name.js";
import type { BlobStore } from "./blob-store.js";
import { indexLayers } from "./index-layers.js";
import { badArchive, readTar } from "./read-tar.js";

interface Descriptor {
  digest: string;
  annotations?: Record<string, string>;
}

/** The fields that we read of an OCI index, manifest or config. */
interface OciDocument {
  manifests?: Descriptor[];
  layers?: Descriptor[];
  annotations?: Record<string, string>;
  architecture?: string;
  config?: Partial<Descriptor> & { Labels?: Record<string, string> };
}

const DOCUMENT_LIMIT_BYTES: number = 8 * 1024 * 1024;

async function readDocument(blobs: BlobStore, digest: string | undefined): Promise<OciDocument> {
  if (!digest || !blobs.has(digest)) throw badArchive(`the blob ${digest} is missing`);
  if ((await blobs.sizeOf(digest)) > DOCUMENT_LIMIT_BYTES) throw badArchive(`${digest} is too large for a manifest`);
  return JSON.parse((await blobs.read(digest)).toString()) as OciDocument;
}

async function readPlatform(blobs: BlobStore, manifest: OciDocument): Promise<ImagePlatform> {
  const config = await readDocument(blobs, manifest.config?.digest);
  const digests = (manifest.layers ?? []).map((layer) => layer.digest);
  const missing = digests.find((digest) => !blobs.has(digest));
  if (missing) throw badArchive(`the layer ${missing} is missing`);
  return {
    architecture: config.architecture ?? "amd64",
    labels: config.config?.Labels ?? {},
    extension: manifest.annotations?.["sealer.image.extension"] ?? "",
    ...(await indexLayers(blobs, digests)),
  };
}

async function storeBlobs(archive: AsyncIterable<Uint8Array>, blobs: BlobStore): Promise<Descriptor> {
  let indexDigest: string | undefined;
  await readTar(archive, async ({ header, path, content }) => {
    if (header.type !== "file") return;
    if (path === "Metadata") throw badArchive("sealer's multi-platform and v0.8 archives are not supported yet");
    if (path === "index.json") indexDigest = await blobs.add(content);
    if (!path.startsWith("blobs/sha256/")) return;
    const [expected, actual] = [path.replace("blobs/sha256/", "sha256:"), await blobs.add(content)];
    if (expected !== actual) throw badArchive(`the blob ${expected} was altered: its digest is ${actual}`);
  });
  if (!indexDigest) throw badArchive("it has no index.json");
  const [top, ...others] = (await readDocument(blobs, indexDigest)).manifests ?? [];
  if (!top || others.length > 0) throw badArchive("it must hold exactly one image");
  return top;
}

function chooseName(given: string, top: Descriptor): string {
  const { annotations = {} } = top;
  const name = given || annotations["io.containerd.image.name"] || annotations["org.opencontainers.image.ref.name"];
  if (name && isImageName(name)) return name;
  const message = name ? `${JSON.stringify(name)} is not an image name` : "the archive does not name its image";
  throw badInput({ code: "BAD_IMAGE_NAME", message, next: "give a name such as kubernetes:v1.34.3 with --name" });
}

/** Verifies an OCI archive into `blobs`, which the caller keeps only if this succeeds. */
export async function importArchive(
  archive: AsyncIterable<Uint8Array>,
  givenName: string,
  blobs: BlobStore,
): Promise<{ image: Image; contentsDigest: string }> {
  try {
    const top = await storeBlobs(archive, blobs);
    const name = chooseName(givenName, top);
    const document = await readDocument(blobs, top.digest);
    const platforms: ImagePlatform[] = [];
    for (const { digest } of document.manifests ?? [top]) {
      platforms.push(await readPlatform(blobs, await readDocument(blobs, digest)));
    }
    const image: Image = {
      name,
      digest: top.digest,
      sizeBytes: platforms.flatMap(({ layers }) => layers).reduce((sum, layer) => sum + layer.sizeBytes, 0),
      architectures: platforms.map(({ architecture }) => architecture),
      labels: platforms[0]?.labels ?? {},
    };
    return {
      image,
      contentsDigest: await blobs.add([imageContentsCodec.encode({ version: FORMAT_VERSION, platforms })]),
    };
  } catch (error) {
    const ourDiskFailed = /^E(NOSPC|DQUOT|ACCES|ROFS|IO)$/.test(String(codeOf(error)));
    throw error instanceof SlipwayError || ourDiskFailed ? error : badArchive(messageOf(error));
  }
}
