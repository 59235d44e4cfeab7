import type { Image } from "../../lib/contracts/types.js";
import { Mirrors } from "../../lib/download/downloads.js";
import { badInput, hasProblem } from "../../lib/errors.js";
import { type ImageSource, readImage, refuseOldImage } from "../../lib/images/read-image.js";
import { checkImageName } from "../../lib/images/reference.js";
import { connectRegistry } from "../../lib/images/registry-client.js";
import { pushImage, registrySource, writeArchive } from "../../lib/images/transfer-image.js";
import { byteBar } from "../output/byte-bar.js";
import type { Session } from "../session/session.js";
import { getImage, loadArchive, reportImage, storedImages, storedSource } from "./store.js";

// Commands import this file only when they run, since the HTTP and tar libraries would slow every command's start.

/** Reads and sends only the layers that the store lacks. */
export async function addToStore(session: Session, name: string, source: ImageSource): Promise<Image> {
  const image = await readImage(source);
  refuseOldImage(image);
  const images = await storedImages(session.api);
  const stored = new Set(images.flatMap(({ layers }) => layers.map(({ digest }) => digest)));
  try {
    return await loadArchive(session, name, writeArchive(name, image, stored));
  } catch (error) {
    // The registry service that held a layer may be gone, so every layer is sent.
    if (!hasProblem(error, "LAYER_MISSING")) throw error;
    return loadArchive(session, name, writeArchive(name, image, new Set()));
  }
}

export async function pullImage(
  session: Session,
  name: string,
  insecure = false,
  mirrors: string[] = [],
): Promise<Image> {
  const reference = checkImageName(name);
  const registry = await connectRegistry(reference.registry, { insecure }, new Mirrors(mirrors).of(reference.registry));
  return addToStore(session, name, await registrySource(registry, reference));
}

export async function pushStored(session: Session, name: string, target: string, insecure?: boolean): Promise<void> {
  const [image, reference] = [await getImage(session, name), checkImageName(target)];
  if (!reference.namesRegistry) {
    const next = `add a target, as in \`slipway image push ${name} registry.example.com/${target}\``;
    throw badInput({ code: "NO_REGISTRY", message: `${target} names no registry`, next });
  }
  if (reference.digest && reference.digest !== image.digest) {
    const message = `${name} has the digest ${image.digest}, and not the one in ${target}`;
    throw badInput({ code: "BAD_IMAGE_NAME", message, next: "name the target by a tag" });
  }
  const registry = await connectRegistry(reference.registry, { insecure });
  const bar = byteBar(session.output, target, () => image.sizeBytes);
  await pushImage(registry, reference, await readImage(storedSource(session, image)), bar);
  reportImage(session.output, "Pushed", { ...image, name: target });
}
