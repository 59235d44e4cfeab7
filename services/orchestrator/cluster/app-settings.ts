import { isOfAppImage } from "../../../lib/cluster/apps.js";
import { isDocument } from "../../../lib/cluster/kubeadm-settings.js";
import { entryName } from "../../../lib/clusterfile/app-entries.js";
import { withSecretsOf } from "../../../lib/clusterfile/placeholders.js";
import { appEntryCodec } from "../../../lib/contracts/codecs.js";
import type {
  AppEntry,
  AppLaunch,
  ClusterSpec,
  InstalledApp,
  Recipe,
  RememberedSettings,
  SurveyedApp,
} from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { repositoryOf } from "../../../lib/images/reference.js";
import type { Observed } from "./observed.js";

// What the cluster remembers of its apps, and how that compares with what a request asks for.

export const surveyOf = ({ apps }: Observed, key: string): SurveyedApp | undefined =>
  apps?.surveyed.find((app) => app.key === key);

export const installedAs = ({ live }: Observed, key: string): InstalledApp | undefined =>
  live?.apps.find((app) => app.key === key);

/** The apps that came from any version of an app image. */
export const appsFrom = (apps: InstalledApp[], image: string): InstalledApp[] =>
  apps.filter((app) => isOfAppImage(app) && repositoryOf(app.image) === repositoryOf(image));

export const isSameEntry = (one: AppEntry | undefined, other: AppEntry | undefined): boolean =>
  digestOf(appEntryCodec.toJson(appEntryCodec.create(one))) ===
  digestOf(appEntryCodec.toJson(appEntryCodec.create(other)));

/** The settings of these apps' last launch. If each was chosen by name, the choice covers them all. */
export function rememberedOf(apps: InstalledApp[], surveyed: SurveyedApp[]): RememberedSettings | undefined {
  const settingsOf = ({ key }: InstalledApp): RememberedSettings[] =>
    [surveyed.find((app) => app.key === key)?.settings ?? []].flat();
  const last = apps
    .toSorted((a, b) => a.launchedAt - b.launchedAt)
    .flatMap(settingsOf)
    .at(-1);
  if (!last?.entry?.application?.launch) return last;
  const choices = apps.flatMap(settingsOf).map(({ entry }) => entry?.application?.launch?.names);
  const names = choices.every(Boolean) ? [...new Set(choices.flatMap((choice) => choice ?? []))] : undefined;
  return { ...last, entry: { ...last.entry, application: { ...last.entry.application, launch: names && { names } } } };
}

/** As in Helm, maps merge by key, and anything else is replaced. */
function mergeValues(lower: unknown, upper: unknown): unknown {
  if (!isDocument(lower) || !isDocument(upper)) return upper;
  const merged = Object.entries(upper).map(([key, value]) => [
    key,
    mergeValues(Object.hasOwn(lower, key) ? lower[key] : undefined, value),
  ]);
  return { ...lower, ...Object.fromEntries(merged) };
}

/** How a request's settings meet the remembered ones. The namespace is always kept, since an app cannot move. */
export type Inheritance = "everything" | "values" | "nothing";

/** `known` are the names of the image's apps. */
export function inheriting(
  given: AppEntry,
  earlier: AppEntry | undefined,
  what: Inheritance,
  known: string[],
): AppEntry {
  if (!earlier) return given;
  const namespace = given.namespace || earlier.namespace;
  if (what === "nothing") return { ...given, namespace };
  const values =
    given.values && earlier.values
      ? JSON.stringify(mergeValues(JSON.parse(earlier.values), JSON.parse(given.values)))
      : given.values || earlier.values;
  const shared = { ...earlier, image: given.image, namespace, values };
  if (what === "values") return { ...shared, env: given.env, application: given.application, files: given.files };
  const { launch, commands = [], apps = [] } = earlier.application ?? {};
  const withoutGiven = (env: Record<string, string>): Record<string, string> =>
    Object.fromEntries(Object.entries(env).filter(([name]) => !Object.hasOwn(given.env, name)));
  const application = (given.application ?? earlier.application) && {
    commands: given.application?.launch ? [] : commands,
    launch: given.application?.launch ?? (launch && { names: launch.names.filter((name) => known.includes(name)) }),
    apps: apps.map((app) => ({ ...app, env: withoutGiven(app.env) })),
  };
  return { ...shared, env: { ...earlier.env, ...given.env }, application };
}

/** The spec from which an app image's recipe is resolved: the cluster's, with the entry in the place of its own image. */
export function specOfEntry(cluster: ClusterSpec, entry: AppEntry, remembered?: RememberedSettings): ClusterSpec {
  return {
    ...(remembered ? withSecretsOf(cluster, remembered, entry) : cluster),
    ...{ image: entry.image, env: { ...cluster.env, ...entry.env }, configs: entry.files, apps: [entry] },
    application: entry.application ?? { commands: [], launch: undefined, apps: [] },
  };
}

const MISSING_NAMED = 3;

export function describeMissing(missing: string[]): string {
  const more = missing.length > MISSING_NAMED ? ` and ${missing.length - MISSING_NAMED} more objects` : "";
  return `someone has deleted ${missing.slice(0, MISSING_NAMED).join(", ")}${more}`;
}

/** Says why an app has to be launched, or returns the empty text. */
export function whyDue({ key, digest }: AppLaunch, recipe: Recipe, observed: Observed, relaunch: boolean): string {
  const [installed, missing = []] = [installedAs(observed, key), surveyOf(observed, key)?.missing];
  if (!installed) return "new";
  if (installed.digest === digest) return missing.length > 0 ? describeMissing(missing) : relaunch ? "again" : "";
  if (!installed.digest) return "its last launch failed";
  return installed.imageDigest === recipe.imageDigest
    ? "its settings have changed"
    : `replaces that of ${installed.image}`;
}

/** Whether the cluster's record of an app differs from the launch in what needs no new launch. */
export function isRecordOutdated({ key, settings, isListed }: AppLaunch, observed: Observed): boolean {
  const [installed, surveyed] = [installedAs(observed, key), surveyOf(observed, key)];
  if (!installed || !surveyed) return false;
  if (isListed && !installed.listed) return true;
  // An app that an earlier release launched has no entry, which is as good as one that sets nothing.
  return !isSameEntry(
    surveyed.settings?.entry ?? appEntryCodec.create({ image: settings?.entry?.image }),
    settings?.entry,
  );
}

/** The settings of the app images that the cluster has: those of `listed` in its order, and then the others. */
export function installedImages(
  listed: AppEntry[],
  apps: InstalledApp[],
  surveyed: SurveyedApp[],
): RememberedSettings[] {
  const images = new Map(apps.filter(isOfAppImage).map(({ image }) => [repositoryOf(image), image]));
  const names = new Set([...listed.filter(({ image }) => image).map(entryName), ...images.keys()]);
  return [...names]
    .flatMap((name) => images.get(name) ?? [])
    .map(
      (image) =>
        rememberedOf(appsFrom(apps, image), surveyed) ?? { entry: appEntryCodec.create({ image }), secrets: [] },
    );
}
