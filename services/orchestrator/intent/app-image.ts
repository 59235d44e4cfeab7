import { withSecretsOf } from "../../../lib/clusterfile/placeholders.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterSpec, LaunchAppsRequest } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import { APP_INSTALLER } from "../../../lib/images/labels.js";
import { imageKey } from "../../../lib/images/reference.js";
import { show } from "../../../lib/messages.js";
import { isEnvName } from "../../../lib/names.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { findImage } from "../images/image-names.js";
import { findRecord } from "./find-record.js";
import type { Intent } from "./intent.js";
import { loadRecipe } from "./load-recipe.js";
import type { ReadClusterfile } from "./read-clusterfile.js";

export async function isAppImage({ records, accessScope }: ServiceContext, name: string): Promise<boolean> {
  if (name) accessScope.requireImage(name);
  return name !== "" && (await records.images.get(imageKey(name)))?.image?.type === APP_INSTALLER;
}

async function launching(context: ServiceContext, source: Omit<ReadClusterfile, "listed">): Promise<Intent> {
  const { spec, file, hostLines } = source;
  const { recipe, problems, warnings } = await loadRecipe(context, { ...source, listed: spec.hosts });
  return {
    ...{ workflow: "launch-apps", spec, recipe, file, hostLines },
    ...{ listed: [], listedEarlier: [], unwanted: [], waivedChecks: [], exact: false, allowRemoval: false },
    problems: [...source.problems, ...problems],
    warnings: [...source.warnings, ...warnings],
  };
}

/** The file's hosts are only a way in. What describes the cluster comes from its record, if there is one. */
export async function appsFromFile(context: ServiceContext, clusterfile: ReadClusterfile): Promise<Intent> {
  const { spec } = clusterfile;
  const record = await context.records.clusters.get(spec.name);
  const recorded = record ? await context.vault.get(clusterSpecCodec, record.specRef) : spec;
  const carried = { registry: recorded.registry, dataRoot: recorded.dataRoot, env: { ...recorded.env, ...spec.env } };
  return launching(context, { ...clusterfile, spec: { ...withSecretsOf(spec, recorded, carried), ...carried } });
}

export async function appsFromRequest(context: ServiceContext, request: LaunchAppsRequest): Promise<Intent> {
  const { image, env, apps: names, relaunch } = request;
  if ((await findImage(context, image)).image.type !== APP_INSTALLER) {
    const message = `${image} is no app image, and no master is named to install it on`;
    throw badInput({ code: "NO_MASTER", message, next: "name at least one with --masters" });
  }
  const odd = Object.keys(env).find((name) => !isEnvName(name));
  if (odd !== undefined) throw badInput({ code: "INVALID_ENV", message: `${show(odd)} cannot name an env entry` });
  const record = await findRecord(context, request.cluster);
  const recorded = await context.vault.get(clusterSpecCodec, record.specRef);
  const application = { commands: [], launch: names.length > 0 ? { names } : undefined, apps: [] };
  const spec: ClusterSpec = { ...recorded, image, env: { ...recorded.env, ...env }, configs: [], application };
  const nothing = { file: "", imageLine: 0, hostLines: new Map(), problems: [], warnings: [] };
  return { ...(await launching(context, { ...nothing, spec })), relaunch, recordedId: record.clusterId };
}
