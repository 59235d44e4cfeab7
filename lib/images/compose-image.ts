import { Readable } from "node:stream";
import { required } from "../errors.js";
import { readChunks } from "../files.js";
import { type Document, encodeDocument, encodeIndex, MEDIA_TYPES, type RunSettings } from "./documents.js";
import type { Layer } from "./layer.js";
import type { ImageSource } from "./read-image.js";

export interface ImageSpec {
  architecture: string;
  layers: Layer[];
  config: RunSettings;
  annotations?: Record<string, string>;
}

/** The documents hold no time and no name, so the same content always has the same digest. */
export function encodeImage(spec: ImageSpec): { manifest: Document; config: Document<unknown> } {
  const { architecture, layers, annotations } = spec;
  const rootfs = { type: "layers", diff_ids: layers.map(({ diffId }) => diffId) };
  const config = encodeDocument(MEDIA_TYPES.config, { architecture, os: "linux", config: spec.config, rootfs });
  const manifest = encodeDocument(MEDIA_TYPES.manifest, {
    schemaVersion: 2,
    mediaType: MEDIA_TYPES.manifest,
    config: config.descriptor,
    layers: layers.map(({ mediaType = MEDIA_TYPES.layer, digest, size }) => ({ mediaType, digest, size })),
    annotations,
  });
  return { manifest, config };
}

/** Builds one manifest or, for several architectures, an index. Layers without a file are read from `base`. */
export function composeImage(specs: ImageSpec[], base?: ImageSource): ImageSource {
  const encoded = specs
    .toSorted((a, b) => (a.architecture < b.architecture ? -1 : 1))
    .map((spec) => ({ ...encodeImage(spec), platform: { architecture: spec.architecture, os: "linux" } }));
  const top =
    encoded.length === 1
      ? required(encoded[0], "a platform").manifest
      : encodeIndex(encoded.map(({ manifest, platform }) => ({ ...manifest.descriptor, platform })));
  const documents = [top, ...encoded.flatMap(({ manifest, config }) => [manifest, config])];
  const layers = specs.flatMap((spec) => spec.layers);
  return {
    digest: top.descriptor.digest,
    async open(digest, kind): Promise<AsyncIterable<Uint8Array>> {
      const document = documents.find(({ descriptor }) => descriptor.digest === digest);
      if (document) return Readable.from([document.bytes]);
      const file = layers.find((layer) => layer.digest === digest && layer.file)?.file;
      return file ? readChunks(file) : required(base, `the source of ${digest}`).open(digest, kind);
    },
  };
}
