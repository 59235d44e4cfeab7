import { buffer } from "node:stream/consumers";
import { isSpare } from "../../../lib/cluster/node-settings.js";
import { withHostSettings } from "../../../lib/clusterfile/plugins/host-settings.js";
import { refusingMistakes } from "../../../lib/clusterfile/report.js";
import { selfContained } from "../../../lib/config/kubeconfig.js";
import { clusterSpecCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterRecord, GetClusterRequest, Problem } from "../../../lib/contracts/types.js";
import { badInput, problem, SlipwayError } from "../../../lib/errors.js";
import { imageKey } from "../../../lib/images/reference.js";
import { show } from "../../../lib/messages.js";
import { isClusterName } from "../../../lib/names.js";
import { scrubProblems, secretsOf } from "../../../lib/secrets/scrub.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { mistakesInRecipe, refusedOf } from "./check-values.js";
import { bareCluster, type DesiredCluster } from "./desired-cluster.js";
import { inIsolation } from "./in-isolation.js";
import { findRecord, type ReadClusterfile, type ReadOptions, readClusterfile, requireCluster } from "./read-target.js";
import { isAppImage } from "./stored-images.js";

const ON_RECORD = "in the settings on record";

/** The part of a request that names a cluster, by its Clusterfile or else by the name of its record. */
interface ClusterRequest extends GetClusterRequest {
  /** Overrides the Clusterfile's image. */
  image?: string;
}

interface FileOptions extends ReadOptions {
  /** Wrong values and mistyped fields are only warnings, since the command does not apply the file's settings. */
  toleratesMistakes?: boolean;
}

/** Resolves the recipe from the stored image. Bad input is returned as problems, and not thrown. */
export async function loadRecipe(
  context: ServiceContext,
  clusterfile: Pick<ReadClusterfile, "spec" | "listed" | "file" | "imageLine" | "imageFile">,
): Promise<Pick<DesiredCluster, "recipe" | "problems" | "warnings">> {
  const { spec, listed, imageFile: file = clusterfile.file, imageLine: line } = clusterfile;
  if (!spec.image) return { recipe: undefined, problems: [], warnings: [] };
  context.accessScope.requireImage(spec.image);
  const record = await context.records.images.get(imageKey(spec.image));
  if (!record) {
    const message = `the image ${spec.image} is not in the image store`;
    const next = "get it with `slipway image create`, `load` or `pull`; `slipway image ls` shows what is there";
    return {
      recipe: undefined,
      problems: [problem({ code: "IMAGE_NOT_FOUND", file, line, message, next })],
      warnings: [],
    };
  }
  const readBlob = async (digest: string): Promise<Uint8Array> =>
    buffer(await fetchBlob(context, spec.agentPool, record.holders, digest));
  try {
    const { recipe, warnings } = await inIsolation(context).recipeFor({ ...spec, hosts: listed }, record, readBlob);
    return { recipe, problems: [], warnings: scrubProblems(warnings, secretsOf(spec)) };
  } catch (error) {
    if (!(error instanceof SlipwayError) || error.kind !== "FAILURE_KIND_INPUT") throw error;
    return { recipe: undefined, problems: scrubProblems(error.problems, secretsOf(spec)), warnings: [] };
  }
}

export async function readRequestedFile(
  context: ServiceContext,
  { clusterfile, cluster, image }: ClusterRequest,
  options: FileOptions = {},
): Promise<ReadClusterfile> {
  const parsed = await readClusterfile(context, clusterfile, cluster, options);
  const mistakes = options.toleratesMistakes ? [] : await refusedOf(context, parsed.spec, parsed.mistakes);
  const read = { ...refusingMistakes({ ...parsed, mistakes }), mistakes: parsed.mistakes };
  return image ? { ...read, imageLine: 0, imageFile: read.file, spec: { ...read.spec, image } } : read;
}

/** Resolves the recipe, and checks the file's settings together with the image's. Nothing is reported twice. */
async function checkWithImage(
  context: ServiceContext,
  clusterfile: ReadClusterfile,
  { toleratesMistakes }: FileOptions,
): ReturnType<typeof loadRecipe> {
  const loaded = await loadRecipe(context, clusterfile);
  const { spec, listed } = clusterfile;
  const isReported = ({ code }: Problem): boolean => clusterfile.problems.some((each) => each.code === code);
  const source = "with the image's settings";
  const isNew = ({ message }: Problem): boolean =>
    !clusterfile.mistakes.some((each) => message === `${each.message}, ${source}`);
  const found = mistakesInRecipe({ ...spec, hosts: listed }, loaded.recipe, source).filter(isNew);
  const mistakes = toleratesMistakes ? [] : await refusedOf(context, spec, found);
  return refusingMistakes({
    recipe: loaded.recipe,
    problems: loaded.problems.filter((each) => each.code !== "INVALID_RANGE" || !isReported(each)),
    warnings: [...loaded.warnings, ...found],
    mistakes,
  });
}

export async function fromClusterfile(
  context: ServiceContext,
  clusterfile: ReadClusterfile,
  options: FileOptions = {},
): Promise<DesiredCluster> {
  const { file, hostLines, imageFile = file, imageLine: line } = clusterfile;
  if (await isAppImage(context, clusterfile.spec.image)) {
    const message = `${clusterfile.spec.image} is an app image`;
    throw badInput({ code: "APP_IMAGE", file: imageFile, line, message, next: "name an image that holds Kubernetes" });
  }
  const { recipe, problems, warnings } = await checkWithImage(context, clusterfile, options);
  // The image's plugins can set host names, labels and taints too.
  const listed = clusterfile.listed.map((host) => withHostSettings(host, recipe?.hostSettings ?? {}));
  const spec = { ...clusterfile.spec, hosts: [...listed, ...clusterfile.spec.hosts.slice(listed.length)] };
  const record = await context.records.clusters.get(spec.name);
  return {
    spec,
    recipe,
    listed: listed.filter((host) => !isSpare(host)),
    spares: listed.filter(isSpare),
    exact: true,
    listedEarlier: record?.listedHosts ?? [],
    appliedFiles: record?.appliedFiles ?? [],
    waivedChecks: spec.waivedChecks,
    authority: clusterfile.authority,
    problems: [...clusterfile.problems, ...problems],
    warnings: [...clusterfile.warnings, ...warnings],
    file,
    hostLines,
  };
}

/** The result lists no hosts, so it asks for no change of membership. */
export async function fromRecord({ vault }: ServiceContext, record: ClusterRecord): Promise<DesiredCluster> {
  const spec = await vault.get(clusterSpecCodec, record.specRef);
  const recipe = await vault.get(recipeCodec, record.recipeRef);
  return {
    ...bareCluster(spec, recipe),
    warnings: mistakesInRecipe(spec, recipe, ON_RECORD),
    recordedId: record.clusterId,
    appliedFiles: record.appliedFiles,
    spares: spec.hosts.filter(isSpare),
    waivedChecks: spec.waivedChecks,
  };
}

/** The whole cluster, as the request's Clusterfile describes it or else as it is on record. Mistakes are tolerated. */
export async function wholeCluster(
  context: ServiceContext,
  request: ClusterRequest,
  overrides: FileOptions = {},
): Promise<DesiredCluster> {
  const options = { toleratesMistakes: true, ...overrides };
  if (request.clusterfile) return fromClusterfile(context, await readRequestedFile(context, request, options), options);
  const desired = await fromRecord(context, await findRecord(context, request.cluster));
  return { ...desired, listed: desired.spec.hosts.filter((host) => !isSpare(host)), exact: true };
}

/** The cluster on record, with its Configs, plugins and settings, on another image. */
export async function onImage(
  context: ServiceContext,
  desired: DesiredCluster,
  image: string,
): Promise<DesiredCluster> {
  const spec = { ...desired.spec, image };
  const loaded = await loadRecipe(context, { spec, listed: spec.hosts, file: "", imageLine: 0 });
  const warnings = [...loaded.warnings, ...mistakesInRecipe(spec, loaded.recipe, ON_RECORD)];
  if (!loaded.recipe?.isAppImage) return { ...desired, spec, ...loaded, warnings };
  const next = `launch it with \`slipway run ${image}\``;
  throw badInput({ code: "APP_IMAGE", message: `${image} is an app image`, next });
}

/** A cluster that Slipway did not install has no hosts, no image and no record. */
export async function byKubeconfig(
  context: ServiceContext,
  cluster: string,
  kubeconfig: string,
): Promise<DesiredCluster> {
  const nameInKubeconfig = selfContained(kubeconfig)
    .name.replace(/[^\w-]+/g, "-")
    .slice(0, 63);
  const name = cluster || nameInKubeconfig;
  if (!isClusterName(name)) {
    const message = `${show(name)} is not a cluster name`;
    throw badInput({ code: "INVALID_CLUSTER_NAME", message, next: "give one with --cluster" });
  }
  await requireCluster(context, name, "default");
  return bareCluster(clusterSpecCodec.create({ name, agentPool: "default" }), recipeCodec.create({ cluster: name }));
}
