import { show } from "../clusterfile/report.js";
import { badInput } from "../errors/slipway-error.js";
import { formatReference, parseReference, type Reference } from "../oci/reference.js";

/** One spelling for an image, so that `kubernetes:v1` finds what was saved as `docker.io/library/kubernetes:v1`. */
export function imageKey(name: string): string {
  const reference = parseReference(name.replace(/^localhost\//, ""));
  return reference ? formatReference(reference).replace(/^docker\.io\/(library\/(?!.*\/))?/, "") : name;
}

export function checkImageName(
  name: string,
  next = "use small letters, as in registry.example.com/shop:v1",
): Reference {
  const reference = parseReference(name);
  if (reference) return reference;
  const message = name ? `${show(name)} is not an image name` : "the image has no name";
  throw badInput({ code: "BAD_IMAGE_NAME", message, next });
}

/** What the versions of an image have in common, whichever registry they come from. */
export function repositoryOf(name: string): string {
  return (parseReference(name)?.repository ?? "image").replace(/^library\//, "");
}
