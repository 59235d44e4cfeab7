import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { sha256 } from "../../lib/digest.js";
import { MEDIA_TYPES, NAME_ANNOTATION } from "../../lib/images/documents.js";
import { tarOf } from "../../lib/images/tar.js";

export const digestOf = (bytes) => `sha256:${sha256(bytes)}`;
const describe = (mediaType, bytes) => ({ mediaType, digest: digestOf(bytes), size: Buffer.byteLength(bytes) });

/** A tar of these files, whose contents are text or bytes. */
export function archiveOf(files) {
  const entryOf = (content) =>
    Buffer.isBuffer(content) ? { size: content.length, open: () => Readable.from([content]) } : content;
  const entries = Object.entries(files).map(([path, content]) => [
    path,
    entryOf(typeof content === "string" ? Buffer.from(content) : content),
  ]);
  return tarOf(Object.fromEntries(entries));
}

/** The configuration and the one layer of an image that holds just this text. */
export async function tinyImage(text, architecture = "amd64") {
  const tar = await buffer(archiveOf({ file: text }));
  const config = JSON.stringify({ architecture, os: "linux", rootfs: { type: "layers", diff_ids: [digestOf(tar)] } });
  return { config, layers: [gzipSync(tar)], tar };
}

/** An OCI archive of one image or, for a list, of an index over them. */
export function ociArchive(images, name = "") {
  const files = { "oci-layout": '{"imageLayoutVersion":"1.0.0"}' };
  const add = (mediaType, bytes) => {
    files[`blobs/sha256/${sha256(bytes)}`] = bytes;
    return describe(mediaType, bytes);
  };
  const addDocument = (mediaType, fields) => add(mediaType, JSON.stringify({ schemaVersion: 2, mediaType, ...fields }));
  const addImage = ({ config, layers }) =>
    addDocument(MEDIA_TYPES.manifest, {
      config: add(MEDIA_TYPES.config, config),
      layers: layers.map((layer) => add(MEDIA_TYPES.layer, layer)),
    });
  const withPlatform = (image) => ({
    ...addImage(image),
    platform: { os: "linux", architecture: JSON.parse(image.config).architecture },
  });
  const top = Array.isArray(images)
    ? addDocument(MEDIA_TYPES.index, { manifests: images.map(withPlatform) })
    : addImage(images);
  const annotations = name ? { [NAME_ANNOTATION]: name } : undefined;
  files["index.json"] = JSON.stringify({ schemaVersion: 2, manifests: [{ ...top, annotations }] });
  return { files, digest: top.digest, content: archiveOf(files) };
}
