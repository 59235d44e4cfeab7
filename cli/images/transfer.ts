import type { Image, ImageSignature } from "../../lib/contracts/types.js";
import { Mirrors } from "../../lib/download/downloads.js";
import { badInput, hasProblem, messageOf, required } from "../../lib/errors.js";
import { type ImageSource, readImage, refuseOldImage } from "../../lib/images/read-image.js";
import { checkImageName } from "../../lib/images/reference.js";
import { connectRegistry } from "../../lib/images/registry-client.js";
import { pushImage, registrySource, writeArchive } from "../../lib/images/transfer-image.js";
import { byteBar } from "../output/byte-bar.js";
import type { Session } from "../session/session.js";
import { pullSignatures, pushSignatures } from "./registry-signatures.js";
import { loadArchive, reportImage, storedImages, storedSource } from "./store.js";

// Commands import this file only when they run, since the HTTP and tar libraries would slow every command's start.

/** Reads and sends only the layers that the store lacks. Without `signatures`, the image has just been built here. */
export async function addToStore(
  session: Session,
  name: string,
  source: ImageSource,
  signatures?: ImageSignature[],
): Promise<Image> {
  const image = await readImage(source);
  refuseOldImage(image);
  const images = await storedImages(session.api);
  const stored = new Set(images.flatMap(({ layers }) => layers.map(({ digest }) => digest)));
  const load = (omitted: Set<string>): Promise<Image> =>
    loadArchive(session, name, writeArchive(name, image, omitted, signatures), signatures === undefined);
  try {
    return await load(stored);
  } catch (error) {
    // The registry service that held a layer may be gone, so every layer is sent.
    if (!hasProblem(error, "LAYER_MISSING")) throw error;
    return load(new Set());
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
  const source = await registrySource(registry, reference);
  // Some registries answer a missing tag with another error. Where a signature is needed, the store refuses the image.
  const signatures = await pullSignatures(registry, reference.repository, source.digest).catch((error: unknown) => {
    session.output.note(`warning: the signatures of ${name} cannot be read: ${messageOf(error)}`);
    return [];
  });
  return addToStore(session, name, source, signatures);
}

export async function pushStored(session: Session, name: string, target: string, insecure?: boolean): Promise<void> {
  const { image: found, signatures } = await session.api.images.getImage({ name });
  const [image, reference] = [required(found, "the image"), checkImageName(target)];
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
  // The signatures go first, so that the tag never names an image without them.
  await pushSignatures(registry, reference.repository, image.digest, signatures);
  await pushImage(registry, reference, await readImage(storedSource(session, image)), bar);
  reportImage(session.output, "Pushed", { ...image, name: target });
}
