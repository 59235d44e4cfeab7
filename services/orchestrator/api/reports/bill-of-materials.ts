import { posix } from "node:path";
import { ADDON_MARK } from "../../../../lib/cluster/addons.js";
import { Findings } from "../../../../lib/clusterfile/report.js";
import type { Image, ImageContents, ImagePlatform } from "../../../../lib/contracts/types.js";
import { hexOf } from "../../../../lib/digest.js";
import { readExtension } from "../../../../lib/images/extension.js";
import { LABELS } from "../../../../lib/images/labels.js";
import { repositoryOf } from "../../../../lib/images/reference.js";

/** The fields of a CycloneDX component that Slipway can fill. */
interface Component {
  type: "application" | "container" | "file";
  name: string;
  version?: string;
  hashes?: { alg: "SHA-256"; content: string }[];
  purl?: string;
  properties?: { name: string; value: string }[];
}

/** CycloneDX's schema sets this limit. */
const LONGEST_VERSION = 1024;

const hashesOf = (digest: string): Pick<Component, "hashes"> =>
  /^sha256:[0-9a-f]{64}$/.test(digest) ? { hashes: [{ alg: "SHA-256", content: hexOf(digest) }] } : {};

/** An image records no container image's registry, so the package URL names none. */
function container(repository: string, tag: string, digest: string): Component {
  const name = encodeURIComponent(posix.basename(repository).toLowerCase());
  const purl = `pkg:oci/${name}@${encodeURIComponent(digest)}${tag && `?tag=${tag}`}`;
  return {
    type: "container",
    name: repository,
    version: (tag || digest).slice(0, LONGEST_VERSION),
    ...hashesOf(digest),
    purl,
  };
}

/** A version is listed only if a label of the image states it. */
function partsOf({ labels }: ImagePlatform): Component[] {
  const stated = Object.entries(labels).flatMap(([label, version]) =>
    label.startsWith(LABELS.partPrefix) ? [[label.slice(LABELS.partPrefix.length), version]] : [],
  );
  const runtimes = [
    [labels[LABELS.clusterRuntime] ?? "kubernetes", labels[LABELS.clusterRuntimeVersion]],
    [labels[LABELS.containerRuntime], labels[LABELS.containerRuntimeVersion]],
  ];
  return [...runtimes, ...stated].flatMap(([name, version]) =>
    name && version ? { type: "application", name, version: String(version).slice(0, LONGEST_VERSION) } : [],
  );
}

/** Only an add-on states its version. */
function appsOf({ extension }: ImagePlatform): Component[] {
  return [...(readExtension(extension, new Findings())?.apps.values() ?? [])].map(({ name, env }) => {
    const version = env[ADDON_MARK]?.slice(0, LONGEST_VERSION);
    return { type: "application", name, ...(version && { version }) };
  });
}

function componentsOf(platform: ImagePlatform): Component[] {
  const { containerImages, untaggedImages, files } = platform;
  const tagged = Object.entries(containerImages).map(([name, digest]) => {
    const [repository = "", tag = ""] = name.split(":");
    return container(repository, tag, digest);
  });
  const untagged = untaggedImages.map((name) => {
    const [repository = "", digest = ""] = name.split("@");
    return container(repository, "", digest);
  });
  const programs = Object.entries(files)
    .filter(([, { mode }]) => mode & 0o111)
    .map(([name, { digest }]): Component => ({ type: "file", name, ...hashesOf(digest) }));
  return [...partsOf(platform), ...appsOf(platform), ...tagged, ...untagged, ...programs];
}

/** Lists an image's parts in CycloneDX 1.6. The document holds no time, so one image always gives the same text. */
export function billOfMaterials(image: Image, { platforms }: ImageContents): string {
  const found = new Map<string, Component>();
  for (const platform of platforms) {
    const own = new Map(componentsOf(platform).map((each) => [JSON.stringify(each), each]));
    for (const [key, component] of own) {
      const architecture = { name: "slipway:architecture", value: platform.architecture };
      found.set(key, { ...component, properties: [...(found.get(key)?.properties ?? []), architecture] });
    }
  }
  const components = [...found].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, component]) => component);
  const component = { ...container(repositoryOf(image.name), "", image.digest), name: image.name };
  const document = { bomFormat: "CycloneDX", specVersion: "1.6", version: 1, metadata: { component }, components };
  return JSON.stringify(document, undefined, 2);
}
