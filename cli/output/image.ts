import type { Image } from "../../lib/contracts/types.js";
import type { Output } from "./output.js";
import { formatBytes, table } from "./text.js";

export function reportImage(output: Output, verb: string, image: Image): void {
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

export function renderImage(image: Image): string[] {
  return table([
    ["Name", image.name],
    ["Digest", image.digest],
    ["Type", image.type || "not a cluster image"],
    ["Size", formatBytes(image.sizeBytes)],
    ["Architectures", image.architectures.join(", ")],
    ...image.apps.map((app) => ["App", app]),
    ...image.containerImages.map((name) => ["Carries", name]),
    ...Object.entries(image.labels).map(([key, value]) => ["Label", `${key}=${value}`]),
  ]);
}
