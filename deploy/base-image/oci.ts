import { sha256 } from "../../lib/digest/digest-of.js";
import type { Entries, Layer } from "./layer.js";

const MEDIA_TYPE = "application/vnd.oci.image";

export interface ImageSpec {
  layers: Layer[];
  /** The `config` of an OCI image configuration. */
  config: { Entrypoint?: string[]; Cmd?: string[]; Env?: string[]; Labels?: Record<string, string> };
  annotations?: Record<string, string>;
}

interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
}

const hexOf = (digest: string): string => digest.replace("sha256:", "");

function describe(kind: string, text: string): Descriptor {
  return {
    mediaType: `${MEDIA_TYPE}.${kind}.v1+json`,
    digest: `sha256:${sha256(text)}`,
    size: Buffer.byteLength(text),
  };
}

/** An image's manifest, and all its blobs by digest. */
function encode({ layers, config, annotations }: ImageSpec): { manifest: Descriptor; blobs: Entries } {
  const rootfs = { type: "layers", diff_ids: layers.map(({ diffId }) => diffId) };
  const configText = JSON.stringify({ architecture: "amd64", os: "linux", config, rootfs });
  const configBlob = describe("config", configText);
  const manifestText = JSON.stringify({
    schemaVersion: 2,
    mediaType: `${MEDIA_TYPE}.manifest.v1+json`,
    config: configBlob,
    layers: layers.map(({ digest, size }) => ({ mediaType: `${MEDIA_TYPE}.layer.v1.tar+gzip`, digest, size })),
    annotations,
  });
  const manifest = describe("manifest", manifestText);
  const blobs: Entries = { [manifest.digest]: { text: manifestText }, [configBlob.digest]: { text: configText } };
  for (const { digest, file } of layers) blobs[digest] = { file, mode: 0o644 };
  return { manifest, blobs };
}

/** The files of an OCI layout that holds this one image. */
export function ociLayout(name: string, image: ImageSpec): Entries {
  const { manifest, blobs } = encode(image);
  const manifests = [{ ...manifest, annotations: { "org.opencontainers.image.ref.name": name } }];
  return {
    "oci-layout": { text: JSON.stringify({ imageLayoutVersion: "1.0.0" }) },
    "index.json": { text: JSON.stringify({ schemaVersion: 2, mediaType: `${MEDIA_TYPE}.index.v1+json`, manifests }) },
    ...Object.fromEntries(Object.entries(blobs).map(([digest, blob]) => [`blobs/sha256/${hexOf(digest)}`, blob])),
  };
}

/** The files under registry/ from which `distribution` serves these images, given by `<repository>:<tag>`. */
export function registryStore(images: Record<string, ImageSpec>): Entries {
  const store = "registry/docker/registry/v2";
  const entries: Entries = {};
  for (const [reference, image] of Object.entries(images)) {
    const [repository, tag] = reference.split(":");
    const { manifest, blobs } = encode(image);
    const link = (folder: string, digest: string): void => {
      entries[`${store}/repositories/${repository}/${folder}/link`] = { text: digest };
    };
    for (const [digest, blob] of Object.entries(blobs)) {
      const hex = hexOf(digest);
      entries[`${store}/blobs/sha256/${hex.slice(0, 2)}/${hex}/data`] = blob;
      link(`${digest === manifest.digest ? "_manifests/revisions" : "_layers"}/sha256/${hex}`, digest);
    }
    link(`_manifests/tags/${tag}/current`, manifest.digest);
    link(`_manifests/tags/${tag}/index/sha256/${hexOf(manifest.digest)}`, manifest.digest);
  }
  return entries;
}
