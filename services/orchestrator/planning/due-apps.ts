import { DEFAULT_NAMESPACE, dataIn, kindOf, titleOf } from "../../../lib/cluster/apps.js";
import { appTaskCodec } from "../../../lib/contracts/codecs.js";
import type { AppLaunch, AppObject, Change, Recipe } from "../../../lib/contracts/types.js";
import { refused } from "../../../lib/errors.js";
import { INPUT, type Inputs } from "../../../lib/steps/inputs.js";
import { installedAs, isRecordOutdated, surveyOf, whyDue } from "../cluster/app-settings.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import type { Observed } from "../cluster/observed.js";
import type { DraftDifference } from "./differences.js";
import { change } from "./draft.js";

export interface DueApps {
  launches: AppLaunch[];
  changes: Change[];
  differences: DraftDifference[];
  /** These inputs tell the step `apps` which apps to launch. */
  inputs: Inputs;
}

/** The objects that the app has now. Those that were only kept are left out, unless the user now lets them go. */
export function objectsOf(observed: Observed, key: string, deletes: string[]): AppObject[] {
  const isInferred = !installedAs(observed, key)?.kind;
  return (surveyOf(observed, key)?.objects ?? []).filter(
    (object) => object.digest || isInferred || deletes.includes(dataIn(object) ?? ""),
  );
}

function fateOf(object: AppObject, deletes: string[]): string {
  const data = dataIn(object);
  if (object.stays) return "is kept: it was there before the app, or is marked to stay";
  if (object.claimPrefixes.length > 0 && object.deletesClaims)
    return "is deleted; its own retention policy deletes its claims with their data";
  if (object.claimPrefixes.length > 0)
    return `is deleted; its claims are ${deletes.includes("claims") ? "deleted with their data" : "kept"}`;
  if (!data) return "is deleted";
  if (deletes.includes(data)) return "is deleted, with all that it holds";
  return data === "namespaces" ? "is deleted only if nothing else is in it" : `is kept, as ${data} are`;
}

/** An object's content may be secret, so a difference only names the object. */
const about = (app: string, object: AppObject): Pick<DraftDifference, "subject"> => ({
  subject: `app ${app}: ${titleOf(object)}`,
});

export const droppedObject = (app: string, object: AppObject, deletes: string[]): DraftDifference => ({
  ...about(app, object),
  before: "",
  effect: fateOf(object, deletes),
});

function objectDifferences({ key, name, namespace, settings }: AppLaunch, observed: Observed): DraftDifference[] {
  const [wanted, deletes] = [observed.apps?.previews[key]?.objects, settings?.entry?.delete ?? []];
  const earlier = objectsOf(observed, key, deletes);
  const isUnknown = installedAs(observed, key) ? earlier.length === 0 : !settings;
  // The cluster image's own objects would only bury the rest of an install's plan.
  if (!wanted || isUnknown) return [];
  // Only the API knows which kinds have a namespace, so an object without one may be in the app's.
  const isSame = (old: AppObject, object: AppObject): boolean =>
    kindOf(old) === kindOf(object) &&
    old.name === object.name &&
    (!old.namespace || old.namespace === (object.namespace || namespace));
  const missing = surveyOf(observed, key)?.missing ?? [];
  const arriving = wanted.flatMap((object): DraftDifference[] => {
    const old = earlier.find((each) => isSame(each, object));
    if (!old || missing.includes(titleOf(old)))
      return [{ ...about(name, old ?? object), after: "", effect: "is created" }];
    const changed = { before: old.digest, after: object.digest, isOpaque: true, effect: "is updated" };
    return old.digest === object.digest ? [] : [{ ...about(name, old), ...changed }];
  });
  const isOwnNamespace = (old: AppObject): boolean => dataIn(old) === "namespaces" && old.name === namespace;
  // An image's commands may hand an object on to one another.
  const elsewhere = Object.values(observed.apps?.previews ?? {}).flatMap(({ objects }) => objects);
  const dropped = earlier.filter((old) => !isOwnNamespace(old) && !elsewhere.some((object) => isSame(old, object)));
  return [...arriving, ...dropped.map((object) => droppedObject(name, object, deletes))];
}

/** A launch in another namespace would start a second copy of the app, without the first one's data. */
function requireSameNamespace({ key, name, kind, namespace }: AppLaunch, observed: Observed): void {
  const installed = installedAs(observed, key);
  const present = installed?.namespace || DEFAULT_NAMESPACE;
  if (!installed || !kind || installed.kind === "commands" || namespace === present) return;
  throw refused({
    code: "APP_NAMESPACE_CHANGED",
    message: `the app ${name} is in the namespace ${present}, and cannot move to ${namespace}`,
    next: `give it \`namespace: ${present}\`, or first remove it with \`slipway app remove ${name}\``,
  });
}

/** Returns the apps that the cluster lacks or has in another form than the recipe, in their order. */
export function dueApps(
  { relaunch, spec }: DesiredCluster & { relaunch: boolean },
  recipe: Recipe,
  observed: Observed,
): DueApps {
  const isAdopted = Boolean(observed.live?.state?.adopted) && !recipe.isAppImage;
  // An adopted cluster has a pod network of its own, and must not get the image's unasked.
  const isAsked = ({ isListed }: AppLaunch): unknown =>
    !isAdopted || isListed || spec.application?.launch || spec.application?.commands.length;
  const reasonFor = (launch: AppLaunch): string => whyDue(launch, recipe, observed, relaunch);
  const due = recipe.apps.filter(
    (launch) => isAsked(launch) && (reasonFor(launch) || isRecordOutdated(launch, observed)),
  );
  const launches = due.filter(reasonFor);
  for (const launch of launches) requireSameNamespace(launch, observed);
  const keys = due.map(({ key }) => key);
  const task = appTaskCodec.create({
    toRecord: due.filter((launch) => !reasonFor(launch)).map(({ key }) => key),
    inferred: observed.apps?.inferred.filter(({ key }) => keys.includes(key)),
  });
  return {
    launches,
    changes: due.map((launch) =>
      reasonFor(launch)
        ? change("launch-app", undefined, `${launch.name}: ${reasonFor(launch)}`)
        : change("record-app", undefined, `${launch.name}: the cluster remembers its entry, and nothing is launched`),
    ),
    differences: launches.flatMap((launch) => objectDifferences(launch, observed)),
    inputs: {
      ...INPUT.apps.write(keys),
      ...INPUT.relaunch.write(relaunch || isAdopted),
      ...(task.toRecord.length + task.inferred.length > 0 && INPUT.appTask.write(task)),
    },
  };
}
