import { gunzipSync } from "node:zlib";
import type { V1CustomResourceDefinition } from "@kubernetes/client-node";
import type { ImageNames } from "../../lib/contracts/types.js";
import { parseReference } from "../../lib/images/reference.js";
import { CRDS, everyItem, type KubernetesApi, type Page, type PageRequest } from "./access/kubernetes-api.js";

type Resource = { group: string; version: string; plural: string };

/** The built-in kinds outside the core group that hold a pod template or an earlier revision of one. */
const WORKLOADS: Resource[] = Object.entries({
  apps: ["deployments", "replicasets", "daemonsets", "statefulsets", "controllerrevisions"],
  batch: ["jobs", "cronjobs"],
}).flatMap(([group, plurals]) => plurals.map((plural) => ({ group, version: "v1", plural })));

/**
 * Adds every string in an object that could be an image's name. Operators take names from arguments, variables and
 * fields of their own, so any word with a tag or a digest counts. A false match is harmless, since it protects no
 * image.
 */
export function collectImageNames(value: unknown, names: Set<string>, key = ""): void {
  if (typeof value === "object" && value !== null) {
    for (const [field, inner] of Object.entries(value))
      if (field !== "managedFields") collectImageNames(inner, names, Array.isArray(value) ? key : field);
  }
  if (typeof value !== "string") return;
  const words = value.split(/[^\w.:/@[\]-]+|:\/\//).filter((word) => word.includes(":"));
  // A name without a tag means `latest`, but only where an image is expected: in such a field, or in one of YAML text.
  const inYaml = [...value.matchAll(/\bimage"?: *["']?([^\s"',}]+)/g)].map(([, name = ""]) => name);
  const candidates = [...words, ...inYaml, ...(/(images?|^reference)$/i.test(key) ? [value] : [])];
  for (const name of candidates) if (parseReference(name)) names.add(name);
}

/** Helm stores each revision as gzipped JSON in base64, to which the API adds base64 again. */
function decodeRelease(data: string): unknown {
  const bytes = Buffer.from(Buffer.from(data, "base64").toString(), "base64");
  // Whoever may write a Secret could make its one mebibyte unpack to a gibibyte.
  const json = bytes[0] === 0x1f ? gunzipSync(bytes, { maxOutputLength: 64 * 2 ** 20 }) : bytes;
  const { manifest, hooks } = JSON.parse(json.toString());
  return [manifest, hooks];
}

/** Lists the container images that the cluster runs, may start, or may roll back to. Throws rather than miss a kind. */
export async function namedImages({ core, custom }: KubernetesApi): Promise<ImageNames> {
  const names = new Set<string>();
  const listOf = (resource: Resource) => (page: PageRequest) =>
    custom.listClusterCustomObject({ ...resource, ...page });
  const resources = [...WORKLOADS];
  for await (const { spec } of everyItem<V1CustomResourceDefinition>(listOf(CRDS))) {
    // The stored version needs no conversion webhook.
    const served = spec.versions.filter((each) => each.served);
    const version = served.find(({ storage }) => storage) ?? served[0];
    if (version) resources.push({ group: spec.group, version: version.name, plural: spec.names.plural });
  }
  const lists: ((page: PageRequest) => Promise<Page<unknown>>)[] = [
    ...resources.map(listOf),
    (page) => core.listReplicationControllerForAllNamespaces(page),
    (page) => core.listPodTemplateForAllNamespaces(page),
    (page) => core.listConfigMapForAllNamespaces(page),
    (page) => core.listPodForAllNamespaces(page),
  ];
  for (const list of lists) for await (const item of everyItem(list)) collectImageNames(item, names);
  const fieldSelector = "type=helm.sh/release.v1";
  for await (const { data } of everyItem((page) => core.listSecretForAllNamespaces({ ...page, fieldSelector })))
    if (data?.release) collectImageNames(decodeRelease(data.release), names);
  return { names: [...names] };
}
