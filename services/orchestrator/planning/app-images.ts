import { isOfAppImage, runsOnlyPodNetwork } from "../../../lib/cluster/apps.js";
import { appTaskCodec, clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type {
  AppEntry,
  Host,
  InstalledApp,
  Recipe,
  RememberedSettings,
  Topology,
} from "../../../lib/contracts/types.js";
import { required } from "../../../lib/errors.js";
import { meetsConstraint } from "../../../lib/images/version-constraint.js";
import { INPUT, type Inputs } from "../../../lib/steps/inputs.js";
import { appsFrom, installedAs, rememberedOf, surveyOf } from "../cluster/app-settings.js";
import type { DesiredCluster } from "../cluster/desired-cluster.js";
import { maskedSpec, savedClusterfileOf } from "../cluster/export/saved-clusterfile.js";
import type { Findings } from "../cluster/findings.js";
import { addressesOf, architecturesOf, factsAt, type Observed } from "../cluster/observed.js";
import { compareSpecs } from "./compare-specs.js";
import type { DraftDifference } from "./differences.js";
import { change, hostAsItIs, inOrder, type Work } from "./draft.js";
import { type DueApps, droppedObject, dueApps, objectsOf } from "./due-apps.js";
import { ALONE, afterTheRest, stagesFor, VITAL } from "./stage.js";

// The runbooks that launch app images and uninstall apps, for `apply`, `run` and `app remove`.

const carriesImages = ({ layers }: Recipe): boolean =>
  Object.values(layers).some((list) => list.layers.some(({ hasRegistryFiles }) => hasRegistryFiles));

/** `versions` are those of Kubernetes on which the apps will run. */
export function checkFit(recipe: Recipe, versions: string[], observed: Observed, findings: Findings): void {
  for (const constraint of recipe.versionConstraints) {
    const unfit = versions.find((version) => !meetsConstraint(version, constraint));
    const message = `${recipe.image} needs Kubernetes ${constraint}, and the cluster runs ${unfit}`;
    if (unfit !== undefined)
      findings.refuse({
        code: "VERSION_UNSUPPORTED",
        message,
        next: "use a version of the app image that suits the cluster",
      });
  }
  const lacking = architecturesOf(observed.live).filter((name) => !Object.hasOwn(recipe.layers, name));
  if (lacking.length > 0 && carriesImages(recipe)) {
    const message = `the cluster has ${lacking.join(" and ")} nodes, for which ${recipe.image} carries no container images`;
    findings.warn({ code: "WRONG_ARCHITECTURE", message, next: "build it with --platform amd64,arm64" });
  }
}

/** Shows how an image's settings differ from the remembered ones, with the secrets of both hidden. */
export function settingsDifferences(recipe: Recipe, observed: Observed): DraftDifference[] {
  const before = rememberedOf(appsFrom(observed.live?.apps ?? [], recipe.image), observed.apps?.surveyed ?? []);
  const masked = (settings: RememberedSettings | undefined): ReturnType<typeof maskedSpec> =>
    maskedSpec(
      savedClusterfileOf(
        clusterSpecCodec.create({ apps: settings?.entry ? [settings.entry] : [], secrets: settings?.secrets }),
      ),
    );
  const after = recipe.apps[0]?.settings;
  return after
    ? compareSpecs(masked(before), masked(after)).map((edit) => ({ ...edit, effect: "the cluster remembers it" }))
    : [];
}

/** Where an app image is launched. */
export interface Launchpad {
  topology: Topology;
  lead: Host;
  /** The replicas that can be given container images. */
  replicas: Host[];
}

interface ImageLaunch {
  recipe: Recipe;
  due: DueApps;
  relaunch: boolean;
  /** For stages whose plan has another recipe. */
  inputs?: Inputs;
}

/** Sends an image's container images to the registry and its files to a master, and launches its apps there. */
export function launchImage(
  { recipe, due, relaunch, inputs }: ImageLaunch,
  pad: Launchpad,
  observed: Observed,
  findings: Findings,
): Work {
  const { topology, lead } = pad;
  const isKnown = !relaunch && observed.live?.apps.some(({ imageDigest }) => imageDigest === recipe.imageDigest);
  const sendsImages = carriesImages(recipe) && !isKnown;
  const replicas = sendsImages ? pad.replicas : [];
  for (const host of topology.registryHosts.filter(
    (address) => sendsImages && !addressesOf(replicas).includes(address),
  )) {
    const fields = {
      code: "REPLICA_UNREACHABLE",
      host,
      message: "this replica of the registry cannot be given the app's images",
    };
    if (replicas.length === 0)
      findings.refuse({ ...fields, next: "bring it back, or repair it with the cluster's own Clusterfile" });
    else findings.warn({ ...fields, next: "once it is back, applying the cluster's own Clusterfile fills it" });
  }
  for (const { name } of due.launches.filter(({ key }) => observed.apps?.withUnknownSettings.includes(key))) {
    findings.warn({
      code: "APP_SETTINGS_UNKNOWN",
      message: `an earlier release launched the app ${name} with settings that it did not record, and this launch has only those that you give`,
      next: "make sure that you give them all again; from then on, the cluster remembers them",
    });
  }
  const pushes = sendsImages && Boolean(recipe.registry?.external);
  const changes = [
    ...replicas.map((host) => change("add-images", host)),
    ...(pushes ? [change("add-images", undefined, "to the external registry")] : []),
    ...due.changes,
  ];
  const { each } = stagesFor(recipe, topology);
  const own = inputs && { inputs };
  const launcher = recipe.apps.length > 0 ? [lead] : [];
  const stages = [
    each("registry-files", replicas, { ...VITAL, ...own }),
    each("registry-sync", replicas, { ...VITAL, ...own }),
    each("registry-push", pushes ? [lead] : [], { ...VITAL, ...own }),
    each("app-files", launcher, { ...VITAL, ...own }),
    each("apps", launcher, { ...ALONE, ...own }),
  ].flat();
  return inOrder({ stages: changes.length > 0 ? stages : [], changes, differences: due.differences });
}

/** Uninstalls the apps, the one that was launched last first. `deletes` adds to what their own settings let go. */
export function uninstallApps(
  apps: InstalledApp[],
  deletes: string[],
  { recipe, observed, findings }: { recipe: Recipe; observed: Observed; findings: Findings },
  { topology, lead }: Omit<Launchpad, "replicas">,
): Work {
  if (apps.length === 0) return inOrder();
  const leaving = apps.toReversed();
  const keys = leaving.map(({ key }) => key);
  const inferred = observed.apps?.inferred.filter(({ key }) => keys.includes(key)) ?? [];
  const deletesOf = (key: string): string[] =>
    [...new Set([...deletes, ...(surveyOf(observed, key)?.settings?.entry?.delete ?? [])])].sort();
  const detailOf = ({ key, name, kind: recorded, image }: InstalledApp): string => {
    const kind = recorded || inferred.find((app) => app.key === key)?.kind;
    if (kind === "manifests" || kind === "chart")
      return `${name}: uninstall${deletesOf(key).length > 0 ? `, and delete its ${deletesOf(key).join(" and ")}` : ""}`;
    const fields = {
      code: "APP_NOT_UNINSTALLED",
      message: `Slipway does not know what the app ${name} has created, and deletes none of it`,
    };
    // The record is the only trace of an app that could be uninstalled with its image at hand.
    if (kind === undefined && isOfAppImage({ key }))
      findings.refuse({ ...fields, next: `load ${image} with \`slipway image load\`, which shows that` });
    else findings.warn({ ...fields, next: "delete its objects with kubectl or Helm" });
    return `${name}: forget it`;
  };
  const inputs = {
    ...INPUT.apps.write(keys),
    ...INPUT.appTask.write(appTaskCodec.create({ inferred, delete: deletes })),
  };
  return inOrder({
    stages: stagesFor(recipe, topology).each("remove-apps", [lead], { ...ALONE, inputs }),
    changes: leaving.map((app) => change("remove-app", undefined, detailOf(app))),
    differences: leaving.flatMap(({ key, name }) =>
      objectsOf(observed, key, deletesOf(key)).map((object) => droppedObject(name, object, deletesOf(key))),
    ),
  });
}

/** Adds what the look at the apps has found wrong. */
export function reportAppFindings({ apps }: Observed, findings: Findings): void {
  for (const each of apps?.problems ?? []) findings.badInput(each);
  for (const each of apps?.warnings ?? []) findings.warn(each);
}

/** Apps are identified by name, so two images that share one would replace each other's app at every apply. */
function checkNamesDiffer(recipes: Recipe[], findings: Findings): void {
  const owners = new Map<string, string>();
  for (const { image, apps } of recipes) {
    for (const { key, name } of apps) {
      const message = `both ${owners.get(key)} and ${image} have an app named ${name}`;
      if (owners.has(key))
        findings.badInput({
          code: "DUPLICATE_APP",
          message,
          next: "leave one of them out with launchApps, or rename it",
        });
      owners.set(key, image);
    }
  }
}

/** The listed apps that the file no longer has. The apps of an entry whose image is not at hand all stay. */
function unlistedApps(entries: AppEntry[], recipes: Recipe[], { live }: Observed): InstalledApp[] {
  const installed = live?.apps ?? [];
  const unresolved = entries.filter(({ image }) => image && !recipes.some((recipe) => recipe.image === image));
  const staying = [
    ...recipes.flatMap(({ apps }) => apps),
    ...unresolved.flatMap(({ image }) => appsFrom(installed, image)),
  ];
  return installed.filter(({ key, listed }) => listed && !staying.some((app) => app.key === key));
}

/**
 * The end of an `apply`: once the hosts work, it waits for the apps that an install has started, launches the app
 * images of spec.apps in order, and uninstalls what has left the list. Throws the problems that it finds.
 */
export function listedApps(
  goal: DesiredCluster & { relaunch: boolean },
  recipe: Recipe,
  observed: Observed,
  { topology, members }: { topology: Topology; members: Host[] },
  findings: Findings,
): Work {
  if (!observed.apps) return inOrder();
  const { images, previews } = observed.apps;
  const recipes = images.map((image) => image.recipe);
  reportAppFindings(observed, findings);
  checkNamesDiffer(recipes, findings);
  const lead = hostAsItIs(required(observed.hosts.get(topology.gateways[0] ?? ""), "a master to lead"));
  const replicas = members.filter(
    ({ address }) => topology.registryHosts.includes(address) && factsAt(observed, address),
  );
  const pad = { topology, lead, replicas };

  const own = dueApps(goal, recipe, observed);
  const needsWait = own.launches.some(
    ({ key, kind }) => kind && !(previews[key] && runsOnlyPodNetwork(previews[key].objects)),
  );
  const waiting = stagesFor(recipe, topology).each(
    "await-apps",
    needsWait && !observed.live?.state ? [lead] : [],
    ALONE,
  );
  const launches = images.flatMap(({ recipe: app, recipeRef }) => {
    if (!recipeRef) return [];
    checkFit(app, [recipe.kubernetesVersion], observed, findings);
    const due = dueApps(goal, app, observed);
    const inputs = { ...INPUT.appTask.write(appTaskCodec.create()), ...due.inputs, ...INPUT.recipe.write(recipeRef) };
    const work = launchImage({ recipe: app, due, relaunch: goal.relaunch, inputs }, pad, observed, findings);
    // The file's own edits are shown anyway, but not how it differs from what `run` was given.
    const wasRun = app.apps.some(
      ({ key }) => installedAs(observed, key)?.listed === false && surveyOf(observed, key)?.settings,
    );
    return inOrder(
      { ...work, stages: afterTheRest(work.stages) },
      { ...inOrder(), differences: wasRun ? settingsDifferences(app, observed) : [] },
    );
  });
  const leaving = goal.exact ? unlistedApps(goal.spec.apps, [recipe, ...recipes], observed) : [];
  const removal = uninstallApps(leaving, [], { recipe, observed, findings }, pad);
  findings.throwIfAny();
  return inOrder({ stages: waiting, changes: [], differences: own.differences }, ...launches, removal);
}
