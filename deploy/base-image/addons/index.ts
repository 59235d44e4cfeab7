import { ADDON_MARK, ADDON_NAMES, ADDON_NEEDS, type AddonName, POD_NETWORKS } from "../../../lib/cluster/addons.js";
import { type Document, isDocument, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { minorOf } from "../../../lib/cluster/kubernetes-version.js";
import type { Downloads } from "../../../lib/download/downloads.js";
import { badInput, failed } from "../../../lib/errors.js";
import { readChunks } from "../../../lib/files.js";
import type { BlobStore } from "../../../lib/images/blob-store.js";
import { FileTree } from "../../../lib/images/file-tree.js";
import { checkImageName, formatReference, type Reference } from "../../../lib/images/reference.js";
import type { Entries } from "../../../lib/images/tar.js";
import { show, suggest } from "../../../lib/messages.js";
import { type App, packagedFiles } from "../assemble.js";
import { CATALOGUE, type ChartSource, type ManifestSource } from "./catalogue.js";
import {
  expected,
  inClusterRegistry,
  Manifest,
  NotInUpstreamFile,
  parseYaml,
  toTemplate,
  toYaml,
} from "./manifests.js";

export interface ChosenAddon {
  name: AddonName;
  version: string;
}

/** An app, with the container images that it needs under upstream's names. */
export interface AppWithImages {
  app: App;
  images: Reference[];
}

/** Each request is NAME or NAME=VERSION. The result is in launch order, so the requests' order changes no digest. */
export function chooseAddons(requests: string[], kubernetes: string): ChosenAddon[] {
  const refuse = (message: string, next: string): never => {
    throw badInput({ code: "BAD_ADDON", message, next });
  };
  const versions = new Map<string, string | undefined>();
  for (const request of requests) {
    const [, name = request, version] = /^([^=]+)=v?(\d[\w.-]*)$/.exec(request) ?? [];
    if (!ADDON_NAMES.some((known) => known === name)) {
      const advice = `write NAME or NAME=VERSION, with one of ${ADDON_NAMES.join(", ")}`;
      refuse(`${show(request)} is not an add-on`, suggest(name, ADDON_NAMES, advice));
    }
    if (versions.has(name) && versions.get(name) !== version) refuse(`${name} is given in two versions`, "keep one");
    versions.set(name, version);
  }
  const networks = POD_NETWORKS.filter((name) => versions.has(name));
  if (networks.length > 1) refuse(`${networks.join(" and ")} are both pod networks`, "choose one of them");
  return ADDON_NAMES.filter((name) => versions.has(name)).map((name) => {
    const { version, oldestMinor = 0 } = CATALOGUE[name];
    if (!versions.get(name) && minorOf(kubernetes) < oldestMinor) {
      const message = `${name} ${version} needs Kubernetes 1.${oldestMinor} or later`;
      refuse(message, `give a release of it that supports Kubernetes ${kubernetes}, as --addons ${name}=VERSION`);
    }
    return { name, version: versions.get(name) ?? version };
  });
}

interface Content {
  files: Entries;
  images: Reference[];
}

function fromManifest({ fit }: ManifestSource, text: string): Content {
  const manifest = new Manifest(text);
  fit(manifest);
  return { files: manifest.files(), images: manifest.images };
}

function overlay(lower: Document, upper: Document): void {
  for (const [key, value] of Object.entries(upper)) {
    // Helm ignores a value that the chart does not know, and a safe default would be lost unnoticed.
    const present = expected(lower[key], `the value ${key}`);
    if (isDocument(value) && isDocument(present)) overlay(present, value);
    else lower[key] = value;
  }
}

/** The images are read from the values, since Helm is among the downloads, and none of those is run. */
async function fromChart(name: string, source: ChartSource, archive: string, scratch: BlobStore): Promise<Content> {
  const tree = await new FileTree().unpack(readChunks(archive), scratch).catch(() => undefined);
  const text = expected(await tree?.read(`${name}/values.yaml`), `${name}/values.yaml in a tar archive`);
  const values = expected(parseYaml(String(text))[0], "its values") as Document;
  overlay(values, source.values);
  const images = source.imageValues.map(([path, suffix]) => {
    const image = path.reduce(mapAt, values);
    const named = `${expected(image.repository, `the value ${path.join(".")}`)}${suffix}:${image.tag}`;
    const reference = checkImageName(named);
    const repository = inClusterRegistry({ ...checkImageName(String(image.repository)), tag: "" });
    // Like every other container image, it is embedded by its tag.
    overlay(image, { repository, useDigest: false });
    return reference;
  });
  const { "values.yaml": _replaced, ...others } = tree?.under(name) ?? {};
  return { files: { ...others, "values.yaml.tmpl": { text: toTemplate(toYaml(values)) } }, images };
}

async function upstreamContent(addon: ChosenAddon, downloads: Downloads, scratch: BlobStore): Promise<Content> {
  const { name, version } = addon;
  const source = CATALOGUE[name];
  try {
    if ("manifest" in source) return fromManifest(source, await downloads.text(source.manifest(version)));
    if ("chart" in source)
      return await fromChart(name, source, (await downloads.file(source.chart(version))).file, scratch);
    return { files: {}, images: [] };
  } catch (error) {
    if (!(error instanceof NotInUpstreamFile)) throw error;
    throw failed({
      code: "UNEXPECTED_MANIFEST",
      message: `the file of ${name} ${version} lacks ${error.message}`,
      next: `check that the mirror serves upstream's file, or choose another version with --addons ${name}=VERSION`,
    });
  }
}

async function ownContent({ name, version }: ChosenAddon): Promise<Content> {
  const { hasOwnFiles, images } = CATALOGUE[name];
  const files = hasOwnFiles ? await packagedFiles("deploy", "base-image", "addons", name) : {};
  for (const file of Object.values(files)) file.text = file.text.replaceAll("@VERSION@", version);
  return { files, images: (images?.(version) ?? []).map((image) => checkImageName(image)) };
}

/** Downloads an add-on's manifest or chart, and fits it. A chart's files stay in `scratch`. */
export async function addonApp(addon: ChosenAddon, downloads: Downloads, scratch: BlobStore): Promise<AppWithImages> {
  const { name, version } = addon;
  const source = CATALOGUE[name];
  const contents = [await upstreamContent(addon, downloads, scratch), await ownContent(addon)];
  const files: Entries = Object.assign({}, ...contents.map((content) => content.files));
  const defaults = Object.entries(ADDON_NEEDS[name].settings).map(([key, { byDefault }]) => [key, byDefault]);
  const env = { ...Object.fromEntries(defaults), [ADDON_MARK]: version };
  const common = { name, files, hostPaths: source.hostPaths };
  const images = new Map(contents.flatMap((content) => content.images).map((each) => [formatReference(each), each]));
  return {
    app:
      "chart" in source
        ? { ...common, type: "helm", launched: ["Chart.yaml"], env: { ...env, Namespace: source.namespace } }
        : { ...common, type: "kube", launched: Object.keys(files), env },
    images: [...images.values()],
  };
}
