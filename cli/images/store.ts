import { formatBytes } from "../../lib/bytes.js";
import { minorOf, OLDEST_MINOR } from "../../lib/cluster/kubernetes-version.js";
import type { Image, LoadImageRequest } from "../../lib/contracts/types.js";
import { hasProblem, problem, required } from "../../lib/errors.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import { everyPage } from "../../lib/grpc/every-page.js";
import { LABELS } from "../../lib/images/labels.js";
import type { ImageSource } from "../../lib/images/read-image.js";
import { parseReference } from "../../lib/images/reference.js";
import { byteBar } from "../output/byte-bar.js";
import type { Output } from "../output/output.js";
import { table } from "../output/text.js";
import type { Session } from "../session/session.js";
import { chunksOf } from "../transfer/chunks-of.js";

/** Uploads an archive to the image store. If `name` is empty, the name in the archive is used. */
export async function loadArchive(
  { api, output }: Session,
  name: string,
  { content, sizeBytes }: { content: AsyncIterable<Uint8Array>; sizeBytes: number },
  awaitsSignature = false,
): Promise<Image> {
  async function* pieces(): AsyncIterable<LoadImageRequest> {
    yield { name, chunk: new Uint8Array(), awaitsSignature };
    for await (const chunk of byteBar(output, name || "Loading", () => sizeBytes)(content)) yield { name: "", chunk };
    if (output.canRedraw) output.redraw(["Checking the image"]);
  }
  try {
    return required((await api.images.loadImage(pieces())).image, "the image");
  } finally {
    output.redraw([]);
  }
}

export async function storedImages(api: Api): Promise<Image[]> {
  return (await everyPage((page) => api.images.listImages(page))).flatMap(({ images }) => images);
}

export async function getImage({ api }: Session, name: string): Promise<Image> {
  return required((await api.images.getImage({ name })).image, "the image");
}

export function storedSource({ api }: Session, { name, digest }: Image): ImageSource {
  return { digest, open: async (blob) => chunksOf(api.images.readBlob({ name, digest: blob })) };
}

/**
 * Pulls a missing image, but only if its name includes a registry. Otherwise a mistyped short name could pull a
 * stranger's image from Docker Hub and run it as root.
 */
export async function pullIfMissing(
  session: Session,
  name: string,
  insecure = false,
  mirrors: string[] = [],
): Promise<void> {
  if (!parseReference(name)?.namesRegistry || name.startsWith("localhost/")) return;
  try {
    await getImage(session, name);
  } catch (error) {
    if (!hasProblem(error, "IMAGE_NOT_FOUND")) throw error;
    session.output.note(`Pulling ${name}`);
    const { pullImage } = await import("./transfer.js");
    await pullImage(session, name, insecure, mirrors);
  }
}

export function reportImage(output: Output, verb: string, image: Image): void {
  const version = image.labels[LABELS.clusterRuntimeVersion] ?? "";
  if (minorOf(version) < OLDEST_MINOR) {
    const message = `the image holds Kubernetes ${version}, and Slipway installs and adopts only 1.${OLDEST_MINOR} or later`;
    const next = "make a newer image with `slipway image create`";
    output.problems([problem({ code: "UNSUPPORTED_KUBERNETES_VERSION", message, next })], "warning");
  }
  output.result(image, [`${verb} ${image.name} (${formatBytes(image.sizeBytes)}, ${image.digest})`]);
}

export function renderImages(images: Image[]): string[] {
  const rows = images.map(({ name, digest, type, sizeBytes, architectures }) => [
    name,
    digest.replace("sha256:", "").slice(0, 12),
    type,
    formatBytes(sizeBytes),
    architectures.join(","),
  ]);
  return table([["NAME", "DIGEST", "TYPE", "SIZE", "ARCHITECTURES"], ...rows]);
}

export function renderImage(image: Image, signatures: number): string[] {
  return table([
    ["Name", image.name],
    ["Digest", image.digest],
    ["Type", image.type || "not a cluster image"],
    ["Size", formatBytes(image.sizeBytes)],
    ["Architectures", image.architectures.join(", ")],
    ["Signatures", signatures > 0 ? `${signatures}, which \`slipway image verify\` checks` : "none"],
    ...image.apps.map((app) => ["App", app]),
    ...image.containerImages.map((name) => ["Carries", name]),
    ...Object.entries(image.labels).map(([key, value]) => ["Label", `${key}=${value}`]),
  ]);
}
