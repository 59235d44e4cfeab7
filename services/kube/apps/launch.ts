import { DEFAULT_NAMESPACE, runsOnlyPodNetwork } from "../../../lib/cluster/apps.js";
import { appDetailsCodec } from "../../../lib/contracts/codecs.js";
import type { AppObject, AppTask, Recipe } from "../../../lib/contracts/types.js";
import { SlipwayError } from "../../../lib/errors.js";
import { AppLaunching, appliedByKubectl } from "./app-launch.js";
import { type AppSite, timeoutMsOf } from "./app-site.js";
import { prune } from "./prune.js";
import { forgetApp, mergeObjects, readDetails, readInstalledApps, recordApp, writeDetails } from "./records.js";
import { manifestsOf, objectsAmong, revisionsOf, uninstall } from "./releases.js";

type Image = Pick<Recipe, "image" | "imageDigest" | "apps">;

export interface AppOrder extends AppTask {
  /** The keys of the apps to work on. */
  keys: string[];
}

const inferredFor = ({ inferred }: AppTask, key: string): AppObject[] =>
  inferred.find((app) => app.key === key)?.objects ?? [];

/** Waits for every app, so that each is recorded or rolled back, and then throws the first failure. */
async function settle(started: AppLaunching[], failures: unknown[] = []): Promise<void> {
  for (const app of started) {
    try {
      await app.awaitReady();
      await app.finish();
    } catch (error) {
      if (!(error instanceof SlipwayError) || error.kind !== "FAILURE_KIND_FAILED") throw error;
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
}

/**
 * Starts an image's apps in order, and stops at the first that fails. It waits for them only afterwards, since an app
 * may need a later one of its image. In an install, no node is ready yet, so `awaitApps` does the waiting.
 */
export async function launchApps(
  site: AppSite,
  image: Image,
  order: AppOrder & { takesOver: boolean; isInstall: boolean },
): Promise<void> {
  const started: AppLaunching[] = [];
  for (const launch of image.apps.filter(({ key }) => order.keys.includes(key))) {
    const app = await AppLaunching.open(site, image, launch, inferredFor(order, launch.key));
    if (order.toRecord.includes(launch.key)) {
      await app.recordOnly();
      continue;
    }
    try {
      await app.start(order.takesOver);
    } catch (error) {
      const isFinal = error instanceof SlipwayError && error.kind === "FAILURE_KIND_FAILED" && !site.signal.aborted;
      if (!isFinal || order.isInstall) throw error;
      return settle(started, [error]);
    }
    if (!launch.kind || (order.isInstall && runsOnlyPodNetwork(app.current))) await app.finish();
    else started.push(app);
  }
  if (!order.isInstall) await settle(started);
}

/** Ends the launches that an install has started. */
export async function awaitApps(site: AppSite, image: Image, { keys }: AppOrder): Promise<void> {
  const records = await site.withApi(({ api }) => readInstalledApps(api));
  const isUnfinished = (key: string): boolean =>
    keys.includes(key) && records.some((app) => app.key === key && !app.digest);
  const started: AppLaunching[] = [];
  for (const launch of image.apps.filter(({ key, kind }) => kind && isUnfinished(key))) {
    const app = await AppLaunching.open(site, image, launch, []);
    await app.resume();
    started.push(app);
  }
  await settle(started);
}

/** Uninstalls apps in the order of the keys. Of an app that only ran commands, just the record goes. */
export async function removeApps(site: AppSite, order: AppOrder): Promise<void> {
  await site.awaitEarlierScripts();
  for (const key of order.keys) {
    const found = await site.withApi(async (objects) => {
      const { api } = objects;
      const app = (await readInstalledApps(api)).find((each) => each.key === key);
      if (!app) return undefined;
      const kind = app.kind || (order.inferred.find((each) => each.key === key)?.kind ?? "");
      const release = { name: app.name, namespace: app.namespace || DEFAULT_NAMESPACE };
      const details =
        (await readDetails(api, key)) ??
        appDetailsCodec.create({ objects: await appliedByKubectl(objects, inferredFor(order, key)) });
      const last = kind === "chart" ? (await revisionsOf(api, release)).at(-1) : undefined;
      details.objects = mergeObjects(
        details.objects,
        await objectsAmong(objects, await manifestsOf(site, last), release),
      );
      await site.confirm();
      await writeDetails(api, key, details);
      // An app that is half removed must not count as installed.
      await recordApp(api, { ...app, kind, digest: "", state: "failed" });
      return { app, kind, release, details };
    });
    if (!found) continue;
    const { app, kind, release, details } = found;
    const timeoutMs = timeoutMsOf(site, details.settings);
    if (kind === "chart") await uninstall(site, release, app.image, timeoutMs);
    await site.withApi(async (objects) => {
      const deletes = [...order.delete, ...(details.settings?.entry?.delete ?? [])];
      await prune(site, objects, { key, earlier: details.objects, current: [], deletes, timeoutMs });
      await site.confirm();
      await forgetApp(objects.api, key);
    });
  }
}
