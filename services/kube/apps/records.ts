import { identityOf } from "../../../lib/cluster/apps.js";
import { appDetailsCodec, installedAppsCodec } from "../../../lib/contracts/codecs.js";
import type { AppDetails, AppObject, InstalledApp } from "../../../lib/contracts/types.js";
import { sha256 } from "../../../lib/digest.js";
import { FORMAT_VERSION, readable } from "../../../lib/format-version.js";
import { type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { readSecret, writeSecret } from "../cluster/cluster-state.js";

// One Secret lists the apps. A Secret holds only 1 MiB, so each app's settings and objects have one of their own.

const APPS_SECRET = "slipway-apps";
const HASH_CHARACTERS = 16;

const detailsSecret = (key: string): string => `slipway-app-${sha256(key).slice(0, HASH_CHARACTERS)}`;

export async function readInstalledApps(api: KubernetesApi): Promise<InstalledApp[]> {
  const stored = await readSecret(api, APPS_SECRET);
  return stored ? readable(`the Secret ${APPS_SECRET}`, installedAppsCodec.create(stored)).apps : [];
}

export async function recordApp(api: KubernetesApi, app: InstalledApp): Promise<void> {
  const apps = new Map([...(await readInstalledApps(api)), app].map((each) => [each.key, each]));
  await writeSecret(api, APPS_SECRET, { version: FORMAT_VERSION, apps: [...apps.values()] });
}

export async function readDetails(api: KubernetesApi, key: string): Promise<AppDetails | undefined> {
  const stored = await readSecret(api, detailsSecret(key));
  return stored && readable(`the Secret ${detailsSecret(key)}`, appDetailsCodec.create(stored));
}

export async function writeDetails(api: KubernetesApi, key: string, details: AppDetails): Promise<void> {
  await writeSecret(api, detailsSecret(key), { ...details, version: FORMAT_VERSION });
}

/** The details go first, so that an interrupted removal leaves no settings behind that nothing lists. */
export async function forgetApp(api: KubernetesApi, key: string): Promise<void> {
  await unlessStatus(
    NOT_FOUND,
    api.core.deleteNamespacedSecret({ namespace: "kube-system", name: detailsSecret(key) }),
  );
  const apps = (await readInstalledApps(api)).filter((app) => app.key !== key);
  await writeSecret(api, APPS_SECRET, { version: FORMAT_VERSION, apps });
}

/** Returns the objects of all other apps, by their identities. */
export async function objectsOfOthers(api: KubernetesApi, key: string): Promise<Map<string, AppObject>> {
  const others = (await readInstalledApps(api)).filter((app) => app.key !== key);
  const objects = (await Promise.all(others.map((app) => readDetails(api, app.key)))).flatMap(
    (each) => each?.objects ?? [],
  );
  return new Map(objects.filter(({ digest }) => digest).map((object) => [identityOf(object), object]));
}

/** Of two entries for one object, the later counts. */
export const mergeObjects = (...lists: AppObject[][]): AppObject[] => [
  ...new Map(lists.flat().map((object) => [identityOf(object), object])).values(),
];
