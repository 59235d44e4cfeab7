import type { Image } from "../../lib/contracts/types.js";
import { Mirrors } from "../../lib/download/mirrors.js";
import { hasProblem } from "../../lib/errors/slipway-error.js";
import { checkImageName } from "../../lib/images/image-name.js";
import { connectRegistry } from "../../lib/oci/connect-registry.js";
import { parseReference } from "../../lib/oci/reference.js";
import { registrySource } from "../../lib/oci/transfer-image.js";
import type { Session } from "../session/session.js";
import { addToStore, getImage } from "./store.js";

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

/**
 * Only a name with a registry in it is pulled unasked. A mistyped short one could otherwise bring a stranger's
 * image from Docker Hub, to be run as root.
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
    await pullImage(session, name, insecure, mirrors);
  }
}
