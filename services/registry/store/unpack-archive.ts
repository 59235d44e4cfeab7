import { oldImage } from "../../../lib/images/sealer-0.8.js";
import type { BlobStore } from "../../../lib/oci/blob-store.js";
import { type Descriptor, encodeIndex, NAME_ANNOTATION } from "../../../lib/oci/documents.js";
import { parseDocument, readDocumentBytes, readImage } from "../../../lib/oci/read-image.js";
import { badArchive, readTar } from "../../../lib/tar/read-tar.js";
import { storedSource } from "./stored-source.js";

export interface Unpacked {
  digest: string;
  /** Empty if the archive gives none. */
  name: string;
}

/** sealer saves each platform as an archive of its own, and no index. */
async function joinPlatforms(parts: Unpacked[], blobs: BlobStore): Promise<string> {
  const entries: Descriptor[] = [];
  for (const { digest } of parts) {
    for (const { manifest, architecture } of (await readImage(storedSource(blobs, digest))).platforms) {
      entries.push({ ...manifest.descriptor, platform: { architecture, os: "linux" } });
    }
  }
  entries.sort((a, b) => (String(a.platform?.architecture) < String(b.platform?.architecture) ? -1 : 1));
  return blobs.add([encodeIndex(entries).bytes]);
}

/** Verifies the blobs of an OCI archive, or of sealer's archive of several, into `blobs`. */
export async function unpackArchive(
  archive: AsyncIterable<Uint8Array>,
  blobs: BlobStore,
  nested = false,
): Promise<Unpacked> {
  const documents = new Map<string, Buffer>();
  const parts: Unpacked[] = [];
  await readTar(archive, async ({ header, path, content }) => {
    if (header.type !== "file") return;
    if (["index.json", "manifest.json", "Metadata"].includes(path))
      documents.set(path, await readDocumentBytes(content));
    else if (!nested && /^[^/]+\.tar$/.test(path)) parts.push(await unpackArchive(content, blobs, true));
    else if (path.startsWith("blobs/sha256/")) {
      const [expected, actual] = [path.replace("blobs/sha256/", "sha256:"), await blobs.add(content)];
      if (expected !== actual) throw badArchive(`the blob ${expected} was altered: its digest is ${actual}`);
    }
  });
  const [index, metadata] = [documents.get("index.json"), documents.get("Metadata")?.toString().trim()];
  if (metadata?.startsWith("{")) throw oldImage();
  if (metadata !== undefined && parts.length > 0) return { digest: await joinPlatforms(parts, blobs), name: metadata };
  if (!index && documents.has("manifest.json"))
    throw badArchive("it is in Docker's format, which drops an image's apps");
  if (!index) throw badArchive("it has no index.json");
  const [top, ...others] = parseDocument(index).manifests ?? [];
  if (!top || others.length > 0) throw badArchive("it must hold exactly one image");
  const { annotations = {} } = top;
  return { digest: top.digest, name: annotations["io.containerd.image.name"] || annotations[NAME_ANNOTATION] || "" };
}
