import { sha256 } from "../digest.js";

export const MEDIA_TYPES = {
  index: "application/vnd.oci.image.index.v1+json",
  manifest: "application/vnd.oci.image.manifest.v1+json",
  config: "application/vnd.oci.image.config.v1+json",
  layer: "application/vnd.oci.image.layer.v1.tar+gzip",
} as const;

export const NAME_ANNOTATION = "org.opencontainers.image.ref.name";

export interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
  platform?: { architecture?: string; os?: string; variant?: string };
  annotations?: Record<string, string>;
}

/** An index has `manifests`, and a manifest has the other fields. */
export interface Manifest {
  mediaType?: string;
  manifests?: Descriptor[];
  config?: Descriptor;
  layers?: Descriptor[];
  annotations?: Record<string, string>;
}

export interface RunSettings {
  Entrypoint?: string[];
  Cmd?: string[];
  Env?: string[];
  Labels?: Record<string, string>;
}

export interface ImageConfig {
  architecture?: string;
  config?: RunSettings;
  rootfs?: { diff_ids?: string[] };
  /** This is `Image` in the format of sealer 0.8. */
  kind?: string;
}

/** A JSON blob. Its digest covers exactly these bytes. */
export interface Document<T = Manifest> {
  descriptor: Descriptor;
  bytes: Buffer;
  value: T;
}

export function encodeDocument<T extends object>(mediaType: string, value: T): Document<T> {
  const bytes = Buffer.from(JSON.stringify(value));
  return { descriptor: { mediaType, digest: `sha256:${sha256(bytes)}`, size: bytes.length }, bytes, value };
}

export function encodeIndex(manifests: Descriptor[]): Document {
  return encodeDocument(MEDIA_TYPES.index, { schemaVersion: 2, mediaType: MEDIA_TYPES.index, manifests });
}

export function mediaTypeOf({ mediaType, manifests }: Manifest): string {
  return mediaType ?? (manifests ? MEDIA_TYPES.index : MEDIA_TYPES.manifest);
}

/** Builders add signed statements to an index under the platform `unknown`. */
export const isAttestation = ({ platform }: Descriptor): boolean => platform?.os === "unknown";
