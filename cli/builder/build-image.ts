import { posix } from "node:path";
import type { Findings } from "../../lib/clusterfile/report.js";
import type { Downloads } from "../../lib/download/downloads.js";
import { badInput, fromFailure, required, toFailure } from "../../lib/errors.js";
import { BlobStore } from "../../lib/images/blob-store.js";
import { composeImage, type ImageSpec } from "../../lib/images/compose-image.js";
import { writeExtension } from "../../lib/images/extension.js";
import * as sealer from "../../lib/images/labels.js";
import { makeLayer } from "../../lib/images/layer.js";
import type { ImageSource } from "../../lib/images/read-image.js";
import { formatReference } from "../../lib/images/reference.js";
import { registryFilesByImage } from "../../lib/images/registry-files.js";
import { chooseImages, fetchImages } from "./fetch-images.js";
import { findImages, type Mention } from "./find-images.js";
import { type Instruction, InstructionError, type Kubefile } from "./kubefile/instruction.js";
import { type BuildTerms, PlatformBuild, readBase, type StoredBase } from "./platform-build.js";

export interface BuildRequest extends Pick<BuildTerms, "context" | "buildArgs" | "noCache"> {
  kubefile: Kubefile;
  base: StoredBase | undefined;
  /** False leaves the base's files and apps out of the result. */
  keepsBase: boolean;
  architectures: string[];
  /** If the type is empty, it is inferred from the content. */
  type: string;
  images: { listed: Mention[]; ignored: Mention[]; scans: boolean };
  downloads: Downloads;
  helm(): Promise<string>;
  report(line: string): void;
  findings: Findings;
}

async function atLine<T>({ file }: Kubefile, { line }: Instruction, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof InstructionError) {
      throw badInput({ code: "BUILD_FAILED", file, line, message: error.message, next: error.next });
    }
    const located = fromFailure(toFailure(error)).amended((each) => (each.file ? {} : { file, line }));
    throw located.causedBy(error);
  }
}

export const fromOf = ({ instructions }: Kubefile): Extract<Instruction, { kind: "from" }> =>
  required(
    instructions.find((each) => each.kind === "from"),
    "FROM",
  );

async function buildPlatform(request: BuildRequest, architecture: string, scratch: BlobStore): Promise<ImageSpec> {
  const { kubefile, keepsBase, images, downloads, findings, helm, report } = request;
  const from = fromOf(kubefile);
  const base = await atLine(kubefile, from, readBase(request.base, from.architecture || architecture, scratch));
  const inherited = keepsBase ? base : { ...base, labels: {}, extension: undefined };
  const build = new PlatformBuild(inherited, { ...request, architecture, dialect: kubefile.dialect, scratch });
  for (const instruction of kubefile.instructions) await atLine(kubefile, instruction, build.carryOut(instruction));

  const { labels, settings, changedPaths } = build;
  const kubernetesVersion = base.labels[sealer.LABELS.clusterRuntimeVersion] ?? "";
  const found = images.scans
    ? await findImages({ rootfs: base.rootfs, changedPaths, helm, kubernetesVersion, scratch })
    : [];
  const carried = (keepsBase && request.base?.image.containerImages) || [];
  const wanted = chooseImages([...found, ...images.listed], images.ignored, carried, findings);
  for (const { reference } of wanted) report(`Embedding ${formatReference(reference)} for ${architecture}`);
  const layers = [...(keepsBase ? base.layers : []), ...build.layers];
  for (const files of registryFilesByImage(await fetchImages(wanted, architecture, downloads)))
    layers.push(await makeLayer(files, 0));

  const installs =
    keepsBase && ["init-kube.sh", "init.sh"].some((name) => base.rootfs.get(posix.join("scripts", name)));
  const extension = settings.extension(request.type || (installs ? sealer.KUBE_INSTALLER : sealer.APP_INSTALLER));
  settings.warnOfGaps(extension, labels, findings);
  const embedded = wanted.map(({ reference }) => ({
    image: formatReference(reference),
    platform: { architecture, os: "linux" },
  }));
  const annotations = {
    [sealer.EXTENSION_ANNOTATION]: writeExtension(extension),
    ...(embedded.length > 0 && { [sealer.CONTAINER_IMAGES_ANNOTATION]: JSON.stringify(embedded) }),
  };
  return { architecture, layers, config: { Labels: labels }, annotations };
}

/** Builds the image on this machine, without a daemon. The result's layers are in the cache or in the base image. */
export async function buildImage(request: BuildRequest): Promise<ImageSource> {
  const specs: ImageSpec[] = [];
  for (const architecture of request.architectures) {
    specs.push(await BlobStore.temporarily((scratch) => buildPlatform(request, architecture, scratch)));
  }
  return composeImage(specs, request.base?.source);
}
