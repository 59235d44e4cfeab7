import { launchFolder } from "../../lib/cluster/rootfs.js";
import { installedAppsCodec } from "../../lib/contracts/codecs.js";
import type { AppLaunch, InstalledApp } from "../../lib/contracts/types.js";
import { failed } from "../../lib/errors.js";
import { FORMAT_VERSION, readable } from "../../lib/format-version.js";
import { renderScript } from "../../lib/hosts/render-script.js";
import { INPUT } from "../../lib/steps/inputs.js";
import type { Step } from "../../lib/steps/step.js";
import { type ClusterApi, withStepApi } from "./access/cluster-api.js";
import { readSecret, writeSecret } from "./cluster/cluster-state.js";

const APPS_SECRET = "slipway-apps";

export async function readInstalledApps(api: ClusterApi): Promise<InstalledApp[]> {
  const stored = await readSecret(api, APPS_SECRET);
  return stored ? readable(`the Secret ${APPS_SECRET}`, installedAppsCodec.create(stored)).apps : [];
}

async function recordApp(api: ClusterApi, app: InstalledApp): Promise<void> {
  const apps = new Map([...(await readInstalledApps(api)), app].map((each) => [each.key, each]));
  await writeSecret(api, APPS_SECRET, { version: FORMAT_VERSION, apps: [...apps.values()] });
}

/**
 * `helm upgrade` would delete the objects of someone else's release with the same name, and refuses to continue a
 * release that was interrupted.
 */
async function prepareRelease(step: Step, api: ClusterApi, { name, key }: AppLaunch): Promise<void> {
  const namespace = "default";
  const { items } = await api.core.listNamespacedSecret({ namespace, labelSelector: `owner=helm,name=${name}` });
  const earlier = (await readInstalledApps(api)).find((app) => app.key === key);
  if (items.length > 0 && !earlier && !INPUT.relaunch.read(step)) {
    throw failed({
      code: "RELEASE_EXISTS",
      message: `the cluster has a Helm release named ${name} that this app did not create`,
      next: "rename the app or, to take the release over, give --relaunch",
    });
  }
  if (!earlier || earlier.digest) return;
  // This script does nothing but take the host's lock, so Helm from an earlier delivery has ended once it returns.
  await step.change({ title: `waiting for ${name}`, text: "true" }, { name: `${step.command.dispatch} ${name}` });
  const pending = `owner=helm,name=${name},status in (pending-install,pending-upgrade)`;
  await api.core.deleteCollectionNamespacedSecret({ namespace, labelSelector: pending });
}

/** Launches the plan's apps in order, on the step's master, and stops at the first that fails. */
export async function launchApps(step: Step): Promise<void> {
  const { recipe } = step;
  const due = INPUT.apps.read(step);
  const variables = { rootfs: launchFolder(recipe), is_app_image: recipe.isAppImage };
  for (const launch of recipe.apps.filter((app) => due.includes(app.key))) {
    const { name, script, key, digest } = launch;
    if (launch.isRelease) await withStepApi(step, (api) => prepareRelease(step, api, launch));
    const app = { key, name, image: recipe.image, imageDigest: recipe.imageDigest };
    // Each record uses a new connection, since an app may take a long time or restart the API server.
    const recordState = (fields: Pick<InstalledApp, "digest" | "state">): Promise<void> =>
      withStepApi(step, (api) => recordApp(api, { ...app, ...fields }));
    await step.confirm();
    await recordState({ digest: "", state: "failed" });
    const text = renderScript("services/kube/scripts/launch-app.sh", { ...variables, script });
    await step.change({
      title: `the app ${name}`,
      text,
      next: "fix the cause, then run the same command again; the apps before it stay as they are",
    });
    await recordState({ digest, state: "installed" });
  }
}
