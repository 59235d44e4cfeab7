import pLimit from "p-limit";
import { DEFAULT_NAMESPACE, isOfAppImage, kindOf, titleOf } from "../../../lib/cluster/apps.js";
import type {
  AppObject,
  AppQuery,
  AppSurvey,
  InferredApp,
  InstalledApp,
  SurveyedApp,
} from "../../../lib/contracts/types.js";
import { codeOf } from "../../../lib/errors.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { ObjectApi } from "./object-api.js";
import { readDetails, readInstalledApps } from "./records.js";
import { deployedAmong, revisionsOf } from "./releases.js";

/** These end by themselves, and may then be cleaned up. */
const PASSING_KINDS: string[] = ["batch/Job", "/Pod"];
const READS_AT_ONCE = 8;

async function missingAmong(objects: ObjectApi, expected: AppObject[], namespace: string): Promise<AppObject[]> {
  const ifMissing = async (listed: AppObject): Promise<AppObject[]> => {
    const object = (await objects.placed(listed, namespace)) ?? listed;
    const metadata = await objects.metadataOf(object);
    return !metadata || metadata.deletionTimestamp ? [object] : [];
  };
  // An API group or a conversion webhook that is down says nothing about its objects.
  const unlessUnknown = (error: unknown): AppObject[] | Promise<never> =>
    typeof codeOf(error) === "number" ? [] : Promise.reject(error);
  const lasting = expected.filter((object) => object.digest && !PASSING_KINDS.includes(kindOf(object)));
  const limit = pLimit(READS_AT_ONCE);
  return (await Promise.all(lasting.map((object) => limit(ifMissing, object).catch(unlessUnknown)))).flat();
}

async function surveyApp(
  objects: ObjectApi,
  app: InstalledApp,
  inferred: InferredApp | undefined,
): Promise<SurveyedApp> {
  const { key, name, digest } = app;
  const details = await readDetails(objects.api, key);
  const found = { key, settings: details?.settings, objects: details?.objects ?? inferred?.objects ?? [], missing: [] };
  // An app whose last launch failed is launched again in any case.
  if (!digest) return found;
  const namespace = app.namespace || DEFAULT_NAMESPACE;
  const missing = await missingAmong(objects, found.objects, namespace);
  // The cluster's owner may have replaced the pod network. The check for lost parts can tell, and puts it back if not.
  if (!isOfAppImage(app) && missing.some(({ isPodNetwork }) => isPodNetwork)) return found;
  const isChart = (app.kind || inferred?.kind) === "chart";
  const lacksRelease = isChart && !deployedAmong(await revisionsOf(objects.api, { name, namespace }));
  return { ...found, missing: [...(lacksRelease ? [`the Helm release ${name}`] : []), ...missing.map(titleOf)] };
}

/** Reads each app's settings and objects, and finds what someone has deleted. */
export async function surveyApps(api: KubernetesApi, { inferred }: AppQuery): Promise<AppSurvey> {
  const objects = new ObjectApi(api);
  const apps: SurveyedApp[] = [];
  for (const app of await readInstalledApps(api))
    apps.push(
      await surveyApp(
        objects,
        app,
        inferred.find(({ key }) => key === app.key),
      ),
    );
  return { apps };
}
