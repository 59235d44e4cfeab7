import { show } from "../clusterfile/report.js";
import { badInput } from "../errors/slipway-error.js";
import { parseReference, type Reference } from "../oci/reference.js";

/** One spelling for an image, so that `kubernetes:v1` finds what was saved as `docker.io/library/kubernetes:v1`. */
export function imageKey(name: string): string {
  const short = name.replace(/^(docker\.io\/(library\/)?|localhost\/)/, "");
  return /[:@][^/]*$/.test(short) ? short : `${short}:latest`;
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
