import { launchFolder } from "../../lib/cluster/beside-rootfs.js";
import { installedAppsCodec } from "../../lib/contracts/codecs.js";
import { FORMAT_VERSION, readable } from "../../lib/contracts/format-version.js";
import type { InstalledApp } from "../../lib/contracts/types.js";
import { renderScript } from "../../lib/host-script/render-script.js";
import { INPUTS } from "../../lib/steps/phases.js";
import type { Step } from "../../lib/steps/step.js";
import { type ClusterApi, usingApi } from "./access/cluster-api.js";
import { readSecret, writeSecret } from "./access/own-secrets.js";

const APPS_SECRET = "slipway-apps";

export async function readInstalledApps(api: ClusterApi): Promise<InstalledApp[]> {
  const stored = await readSecret(api, APPS_SECRET);
  return stored ? readable(`the Secret ${APPS_SECRET}`, installedAppsCodec.create(stored)).apps : [];
}

async function record(api: ClusterApi, app: InstalledApp): Promise<void> {
  const apps = new Map([...(await readInstalledApps(api)), app].map((each) => [each.key, each]));
  await writeSecret(api, APPS_SECRET, { version: FORMAT_VERSION, apps: [...apps.values()] });
}

/** Launches the plan's apps in order, on the step's master. The first that fails holds up the rest. */
export async function launchApps(step: Step): Promise<void> {
  const { recipe, command } = step;
  const due = command.inputs[INPUTS.apps]?.split("\n") ?? [];
  const variables = { rootfs: launchFolder(recipe), is_app_image: recipe.isAppImage };
  for (const { name, script, key, digest } of recipe.apps.filter((app) => due.includes(app.key))) {
    const app = { key, name, image: recipe.image, imageDigest: recipe.imageDigest };
    // Each time on a new connection, since an app may take long, or restart the API.
    const note = (fields: Pick<InstalledApp, "digest" | "state">): Promise<void> =>
      usingApi((_step, api) => record(api, { ...app, ...fields }))(step);
    await step.confirm();
    await note({ digest: "", state: "failed" });
    const text = renderScript("services/kube/scripts/launch-app.sh", { ...variables, script });
    await step.change({
      title: `the app ${name}`,
      text,
      next: "mend the cause, then run the same command again; the apps before it stay as they are",
    });
    await note({ digest, state: "installed" });
  }
}
