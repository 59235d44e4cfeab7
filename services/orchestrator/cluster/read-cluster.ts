import { buffer } from "node:stream/consumers";
import { isSpare } from "../../../lib/cluster/node-settings.js";
import { withHostSettings } from "../../../lib/clusterfile/plugins/host-settings.js";
import { selfContained } from "../../../lib/config/kubeconfig.js";
import { clusterSpecCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import type { Problem, Recipe } from "../../../lib/contracts/types.js";
import { badInput, problem, SlipwayError } from "../../../lib/errors.js";
import { imageKey } from "../../../lib/images/reference.js";
import { show } from "../../../lib/messages.js";
import { isClusterName } from "../../../lib/names.js";
import { scrubProblems } from "../../../lib/secrets/scrub.js";
import { secretsOf } from "../../../lib/secrets/secrets-of.js";
import { fetchBlob } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { appsFromFile, isAppImage } from "../workflows/launch-apps.js";
import type { Intent, Workflow } from "./desired-cluster.js";
import { findRecord } from "./find-record.js";
import { inIsolation } from "./in-isolation.js";
import { type ReadClusterfile, readClusterfile, requireCluster } from "./read-target.js";

export async function fromFile(
  context: ServiceContext,
  workflow: Workflow,
  request: { cluster: string; clusterfile: v1.Clusterfile | undefined; image?: string },
): Promise<Intent> {
  const read = await readClusterfile(context, request.clusterfile, request.cluster, {
    isRestore: workflow === "restore",
  });
  const clusterfile = request.image ? { ...read, imageLine: 0, spec: { ...read.spec, image: request.image } } : read;
  const { file, hostLines, imageLine: line } = clusterfile;
  if (await isAppImage(context, clusterfile.spec.image)) {
    if (workflow === "apply") return appsFromFile(context, clusterfile);
    const message = `${clusterfile.spec.image} is an app image`;
    throw badInput({ code: "APP_IMAGE", file, line, message, next: "name an image that holds Kubernetes" });
  }
  const loaded = await loadRecipe(context, clusterfile);
  // The image's plugins may have a say too.
  const listed = clusterfile.listed.map((host) => withHostSettings(host, loaded.recipe?.hostSettings ?? {}));
  const spec = { ...clusterfile.spec, hosts: [...listed, ...clusterfile.spec.hosts.slice(listed.length)] };
  const problems = [...clusterfile.problems, ...loaded.problems];
  const warnings = [...clusterfile.warnings, ...loaded.warnings];
  const { recipe } = loaded;
  const record = await context.records.clusters.get(spec.name);
  const membership = {
    listed: listed.filter((host) => !isSpare(host)),
    spares: listed.filter(isSpare),
    listedEarlier: record?.listedHosts ?? [],
    appliedFiles: record?.appliedFiles ?? [],
    exact: true,
    allowRemoval: false,
    unwanted: [],
  };
  return {
    workflow,
    spec,
    recipe,
    ...membership,
    waivedChecks: spec.waivedChecks,
    problems,
    warnings,
    file,
    hostLines,
  };
}

export async function fromRecord(
  { vault }: ServiceContext,
  workflow: Workflow,
  record: v1.ClusterRecord,
): Promise<Intent> {
  const spec = await vault.get(clusterSpecCodec, record.specRef);
  const recipe = await vault.get(recipeCodec, record.recipeRef);
  const nothing = { listed: [], listedEarlier: [], unwanted: [], problems: [], warnings: [], file: "" };
  return {
    workflow,
    spec,
    recipe,
    recordedId: record.clusterId,
    appliedFiles: record.appliedFiles,
    spares: spec.hosts.filter(isSpare),
    exact: false,
    allowRemoval: false,
    waivedChecks: spec.waivedChecks,
    hostLines: new Map(),
    ...nothing,
  };
}

/** The whole cluster, as the request's Clusterfile has it or else as it is on record. */
export async function wholeCluster(
  context: ServiceContext,
  workflow: Workflow,
  request: v1.GetClusterRequest,
): Promise<Intent> {
  if (request.clusterfile) return fromFile(context, workflow, request);
  const intent = await fromRecord(context, workflow, await findRecord(context, request.cluster));
  return { ...intent, listed: intent.spec.hosts.filter((host) => !isSpare(host)), exact: true };
}

/** The cluster on record, with its Configs, plugins and settings, on another image. */
export async function onImage(context: ServiceContext, intent: Intent, image: string): Promise<Intent> {
  const spec = { ...intent.spec, image };
  const loaded = await loadRecipe(context, { spec, listed: spec.hosts, file: "", imageLine: 0 });
  if (!loaded.recipe?.isAppImage) return { ...intent, spec, ...loaded };
  throw badInput({
    code: "APP_IMAGE",
    message: `${image} is an app image`,
    next: `launch it with \`slipway run ${image}\``,
  });
}

/** Only the members that there are take part. */
export const asItStands = (intent: Intent): Intent => ({ ...intent, listed: [], exact: false });

export interface LoadedRecipe {
  recipe: Recipe | undefined;
  problems: Problem[];
  warnings: Problem[];
}

/** Bad input comes back as problems, to be reported together with what the hosts show. */
export async function loadRecipe(
  context: ServiceContext,
  clusterfile: Pick<ReadClusterfile, "spec" | "listed" | "file" | "imageLine">,
): Promise<LoadedRecipe> {
  const { spec, listed, file, imageLine: line } = clusterfile;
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

/** A cluster that Slipway did not install has no hosts, no image and no record. */
export async function byKubeconfig(
  context: ServiceContext,
  workflow: Workflow,
  cluster: string,
  kubeconfig: string,
): Promise<Intent> {
  const spelled = selfContained(kubeconfig)
    .name.replace(/[^\w-]+/g, "-")
    .slice(0, 63);
  const name = cluster || spelled;
  if (!isClusterName(name))
    throw badInput({
      code: "INVALID_CLUSTER_NAME",
      message: `${show(name)} is not a cluster name`,
      next: "give one with --cluster",
    });
  await requireCluster(context, name, "default");
  return {
    ...{
      workflow,
      spec: clusterSpecCodec.create({ name, agentPool: "default" }),
      recipe: recipeCodec.create({ cluster: name }),
    },
    ...{ listed: [], listedEarlier: [], unwanted: [], waivedChecks: [], problems: [], warnings: [] },
    ...{ exact: false, allowRemoval: false, file: "", hostLines: new Map() },
  };
}
