import { isOfAppImage } from "../../../lib/cluster/apps.js";
import { appEntryCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import type {
  AppEntry,
  AppLaunch,
  AppObject,
  InstalledApp,
  Recipe,
  RememberedSettings,
} from "../../../lib/contracts/types.js";
import { problem, SlipwayError } from "../../../lib/errors.js";
import { imageKey } from "../../../lib/images/reference.js";
import { scrubProblems, secretsOf } from "../../../lib/secrets/scrub.js";
import { surveyApps } from "../../../lib/service/calls.js";
import {
  appsFrom,
  type Inheritance,
  inheriting,
  isRecordOutdated,
  isSameEntry,
  rememberedOf,
  specOfEntry,
  surveyOf,
  whyDue,
} from "./app-settings.js";
import type { DesiredCluster } from "./desired-cluster.js";
import type { AppPreview, ObservedApps } from "./observed.js";
import type { Observer } from "./observer.js";
import { missingImages, previewApp } from "./preview-apps.js";
import { loadRecipe } from "./read-cluster.js";

// An app image's recipe depends on what the cluster remembers of it, so it is resolved here, after the first look.

type Loaded = Awaited<ReturnType<typeof loadRecipe>>;

/** One look at the apps, whose results go to `observed.apps`. */
class AppObserver {
  private readonly found: ObservedApps = {
    ...{ surveyed: [], inferred: [], withUnknownSettings: [], images: [] },
    ...{ previews: {}, problems: [], warnings: [] },
  };

  constructor(
    private readonly desired: DesiredCluster,
    private readonly observer: Observer,
  ) {
    observer.observed.apps = this.found;
  }

  get installed(): InstalledApp[] {
    return this.observer.observed.live?.apps ?? [];
  }

  load(entry: AppEntry, remembered?: RememberedSettings): Promise<Loaded> {
    const { spec: cluster, file } = this.desired;
    const spec = specOfEntry(cluster, entry, remembered);
    return loadRecipe(this.observer.context, { spec, listed: spec.hosts, file, imageLine: 0 });
  }

  want({ recipe, problems, warnings }: Loaded): void {
    this.found.problems.push(...problems);
    this.found.warnings.push(...warnings);
    if (recipe?.isAppImage) this.found.images.push({ recipe, recipeRef: "" });
    else if (recipe) {
      const message = `spec.apps lists ${recipe.image}, which is not an app image`;
      this.found.problems.push(
        problem({ code: "INVALID_APP_ENTRY", message, next: "list an image that was built FROM scratch" }),
      );
    }
  }

  /** A failure here must not keep a plan from repairing the cluster, so it is only a warning. */
  private async unlessFailing<T>(what: string, look: () => Promise<T>, recipe?: Recipe): Promise<T | undefined> {
    try {
      return await look();
    } catch (error) {
      if (!(error instanceof SlipwayError)) throw error;
      const causes = scrubProblems(error.problems, secretsOf(this.desired.spec, recipe));
      const hidden = scrubProblems(causes, { declared: recipe?.secrets ?? [], inferred: [] });
      if (error.kind === "FAILURE_KIND_INPUT") this.found.problems.push(...hidden);
      else
        this.found.warnings.push(
          ...hidden.map((each) => ({ ...each, code: "APP_NOT_PREVIEWED", message: `${what}: ${each.message}` })),
        );
      return undefined;
    }
  }

  async survey(): Promise<void> {
    if (this.installed.length === 0) return;
    const { observer, found } = this;
    found.surveyed = (await observer.ask(surveyApps, { gateways: observer.gateways, inferred: found.inferred })).apps;
  }

  /** An earlier release recorded only an app's image and digest. The image then shows what the app is made of. */
  async inferEarlierApps(wanted: Recipe[]): Promise<void> {
    for (const app of this.installed.filter(({ kind }) => !kind)) {
      const launchIn = (recipe: Recipe | undefined): AppLaunch | undefined =>
        recipe?.apps.find(({ key }) => key === app.key);
      const same = wanted.find((recipe) => launchIn(recipe)?.digest === app.digest && launchIn(recipe)?.settings);
      const recipe = same ?? (isOfAppImage(app) ? await this.withDefaults(app) : undefined);
      const launch = launchIn(recipe);
      if (!recipe || !launch) continue;
      const isExact = launch.digest === app.digest;
      if (!isExact && app.digest) this.found.withUnknownSettings.push(app.key);
      const preview =
        launch.kind === "manifests" ? await previewApp(this.observer, recipe, launch).catch(unlessExpected) : undefined;
      // Other settings may have given other objects, so one that is absent then does not count as deleted.
      // Steps get this list in the clear, where a Secret's digest would let a weak password be guessed.
      const digestOf = ({ kind, digest }: AppObject): string =>
        !isExact ? "" : kind === "Secret" ? "unknown" : digest;
      const objects = (preview?.objects ?? []).map((object) => ({ ...object, digest: digestOf(object) }));
      this.found.inferred.push({ key: app.key, kind: launch.kind, objects });
    }
  }

  private async withDefaults({ imageDigest, name }: InstalledApp): Promise<Recipe | undefined> {
    const { records, accessScope } = this.observer.context;
    const images = (await records.images.list()).flatMap(({ image }) => image ?? []);
    const image = images.find((each) => each.digest === imageDigest && accessScope.hasImage(each.name));
    if (!image) return undefined;
    const application = image.apps.includes(name) ? { launch: { names: [name] }, commands: [], apps: [] } : undefined;
    return (await this.load(appEntryCodec.create({ image: image.name, application }))).recipe;
  }

  /** Renders the apps that are due, and stores the recipes that steps will need. */
  async preview(cluster: Recipe[], relaunch: boolean): Promise<void> {
    const { observer, found } = this;
    const { observed, context, spec } = observer;
    const recipes = [...cluster, ...found.images.map(({ recipe }) => recipe)];
    for (const recipe of recipes) {
      // An adopted cluster gets only the apps that it is asked for, so no other is worth a warning.
      const isUnasked = ({ settings }: AppLaunch): boolean => !settings && Boolean(observed.live?.state?.adopted);
      for (const launch of recipe.apps.filter((each) => whyDue(each, recipe, observed, relaunch) && !isUnasked(each))) {
        const what = `the plan cannot show the objects of the app ${launch.name}`;
        const preview: AppPreview | undefined = await this.unlessFailing(
          what,
          () => previewApp(observer, recipe, launch),
          recipe,
        );
        if (preview) found.previews[launch.key] = preview;
      }
    }
    const what = "the plan cannot name missing container images";
    found.warnings.push(
      ...((await this.unlessFailing(what, () => missingImages(observer, recipes, found.previews))) ?? []),
    );
    for (const image of found.images) {
      const { recipe } = image;
      if (
        recipe.apps.some((launch) => whyDue(launch, recipe, observed, relaunch) || isRecordOutdated(launch, observed))
      )
        image.recipeRef = await context.vault.put(spec.agentPool, recipeCodec, recipe);
    }
  }

  get wanted(): Recipe[] {
    return this.found.images.map(({ recipe }) => recipe);
  }

  get surveyed(): ObservedApps["surveyed"] {
    return this.found.surveyed;
  }
}

function unlessExpected(error: unknown): undefined {
  if (error instanceof SlipwayError) return undefined;
  throw error;
}

/** For `apply`: the apps of the cluster image, and the app images of spec.apps. */
export async function observeListedApps(
  desired: DesiredCluster & { relaunch: boolean },
  observer: Observer,
): Promise<void> {
  const { spec, recipe, relaunch } = desired;
  const { observed } = observer;
  if (!recipe || observed.apiProblems.length > 0) return;
  const look = new AppObserver(desired, observer);
  const absent: [AppEntry, Loaded][] = [];
  for (const entry of spec.apps.filter(({ image }) => image)) {
    const loaded = await look.load(entry);
    const apps = loaded.recipe?.apps.map((launch) => ({ ...launch, isListed: true })) ?? [];
    if (loaded.problems.some(({ code }) => code === "IMAGE_NOT_FOUND")) absent.push([entry, loaded]);
    else look.want({ ...loaded, recipe: loaded.recipe && { ...loaded.recipe, apps } });
  }
  await look.inferEarlierApps([recipe, ...look.wanted]);
  await look.survey();
  // An image that has left the store is not needed while its apps are whole and as the file has them.
  for (const [entry, loaded] of absent) {
    const isSettled = ({ key, digest, listed }: InstalledApp): boolean => {
      const { settings, missing = [] } = surveyOf(observed, key) ?? {};
      return Boolean(digest) && listed && missing.length === 0 && isSameEntry(settings?.entry, entry);
    };
    const apps = appsFrom(look.installed, entry.image);
    if (relaunch || apps.length === 0 || !apps.every(isSettled)) look.want(loaded);
  }
  await look.preview([recipe], relaunch);
}

export interface LaunchWish extends DesiredCluster {
  /** The settings that the request itself gives. */
  entry: AppEntry;
  inherits: Inheritance;
  relaunch: boolean;
}

/** For `run`, and for a Clusterfile that names an app image. `desired.spec` has the cluster's own env. */
export async function observeLaunch(desired: LaunchWish, observer: Observer): Promise<void> {
  const { entry, inherits, relaunch } = desired;
  if (!observer.observed.live?.state) return;
  const look = new AppObserver(desired, observer);
  await look.survey();
  const known = (await observer.context.records.images.get(imageKey(entry.image)))?.image?.apps ?? [];
  const ofImage = appsFrom(look.installed, entry.image);
  // An image under a new name replaces the apps that have its apps' names.
  const replaced =
    ofImage.length > 0 ? ofImage : look.installed.filter((app) => isOfAppImage(app) && known.includes(app.name));
  const remembered = rememberedOf(replaced, look.surveyed);
  look.want(await look.load(inheriting(entry, remembered?.entry, inherits, known), remembered));
  if (look.installed.some((app) => isOfAppImage(app) && !app.kind)) {
    await look.inferEarlierApps(look.wanted);
    await look.survey();
  }
  await look.preview([], relaunch);
}

/** For a workflow that launches nothing. */
export async function observeInstalledApps(desired: DesiredCluster, observer: Observer): Promise<void> {
  const look = new AppObserver(desired, observer);
  await look.inferEarlierApps([]);
  await look.survey();
}
