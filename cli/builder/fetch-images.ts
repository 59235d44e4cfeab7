import { DEFAULT_REGISTRY_ADDRESS } from "../../lib/cluster/endpoints.js";
import type { Findings } from "../../lib/clusterfile/report.js";
import type { Downloads } from "../../lib/download/downloads.js";
import { badInput, SlipwayError } from "../../lib/errors.js";
import { formatReference, parseReference, type Reference } from "../../lib/images/reference.js";
import type { ContainerImage } from "../../lib/images/registry-files.js";
import { show } from "../../lib/messages.js";
import type { Mention } from "./find-images.js";

export interface Wanted extends Mention {
  reference: Reference;
}

const pathOf = ({ repository, tag }: Pick<Reference, "repository" | "tag">): string => `${repository}:${tag}`;

/** Each image comes once, and in a fixed order. `carried` lists the base's, as <repository>:<tag>. */
export function chooseImages(mentions: Mention[], ignored: Mention[], carried: string[], findings: Findings): Wanted[] {
  const spelled = (name: string): string => {
    const reference = parseReference(name);
    return reference ? formatReference(reference) : name;
  };
  const skipped = new Set(ignored.map(({ name }) => spelled(name)));
  const read = mentions
    .filter(({ name }) => !skipped.has(spelled(name)))
    .map((each) => ({
      ...each,
      reference: parseReference(each.name.replace(/^\{\{\s*\.RegistryURL\s*\}\}/, DEFAULT_REGISTRY_ADDRESS)),
    }));
  const wanted = new Map<string, Wanted>();
  for (const { reference, ...mention } of read) {
    if (!reference || reference.registry === DEFAULT_REGISTRY_ADDRESS) continue;
    const isCarried = !mention.isListed && !reference.digest && carried.includes(pathOf(reference));
    if (!isCarried) wanted.set(formatReference(reference), { ...mention, reference });
  }
  const served = new Set([...carried, ...[...wanted.values()].map(({ reference }) => pathOf(reference))]);
  for (const { reference, name, file, line, isListed } of read) {
    if (reference && (reference.registry !== DEFAULT_REGISTRY_ADDRESS || served.has(pathOf(reference)))) continue;
    const cause = reference ? "is to come from the cluster's own registry" : "is not the plain name of an image";
    const fields = { code: "IMAGE_NOT_EMBEDDED", file, line, message: `${show(name)} ${cause}, and is not embedded` };
    if (isListed && !reference) throw badInput({ ...fields, next: "write one image on each line" });
    findings.warn({ ...fields, next: "if the cluster lacks it, name its source in manifests/imageList" });
  }
  return [...wanted].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, each]) => each);
}

export async function fetchImages(
  wanted: Wanted[],
  architecture: string,
  downloads: Downloads,
): Promise<ContainerImage[]> {
  const byPath = new Map<string, { name: string; digest: string }>();
  const images: ContainerImage[] = [];
  for (const { reference, name, file, line } of wanted) {
    const image = await downloads.image(reference, architecture).catch((error: unknown) => {
      if (!(error instanceof SlipwayError)) throw error;
      throw error.amended(({ message, next }) => ({
        ...{ file, line, message: `cannot embed ${name}: ${message}` },
        next: `${next}; or leave it out with --ignored-image-list`,
      }));
    });
    const rival = byPath.get(pathOf(image));
    if (image.tag && rival && rival.digest !== image.digest) {
      const message = `${name} and ${rival.name} differ, and the cluster's registry would serve both as ${pathOf(image)}`;
      throw badInput({
        code: "IMAGES_COLLIDE",
        file,
        line,
        message,
        next: "use one of them, or name one by its digest alone",
      });
    }
    byPath.set(pathOf(image), { name, digest: image.digest });
    images.push(image);
  }
  return images;
}
