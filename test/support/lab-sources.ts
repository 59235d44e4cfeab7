import { chooseVersions } from "../../deploy/base-image/versions.js";
import { containerImages } from "../../deploy/lab/image/container-images.js";
import { labParts } from "../../deploy/lab/image/lab-parts.js";
import { fetchSources } from "../../deploy/lab/image/sources.js";

/** The real programs and container images that the lab's image is made of. */
export async function labSources(kubernetesVersion) {
  const versions = chooseVersions(kubernetesVersion, ["etcd=3.5.16-0"]);
  const sources = await fetchSources(kubernetesVersion, () => undefined);
  const parts = await labParts(sources, versions);
  return { sources, parts, images: await containerImages(sources, parts.firewallSystem, versions) };
}
