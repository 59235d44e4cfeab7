import { gunzipSync, gzipSync } from "node:zlib";
import { dataIn, identityOf, type ObjectName } from "../../../lib/cluster/apps.js";
import { describeObject, type Manifest, RESOURCE_POLICY } from "../../../lib/clusterfile/manifests.js";
import type { AppObject } from "../../../lib/contracts/types.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import type { AppSite } from "./app-site.js";
import type { ObjectApi } from "./object-api.js";

// Helm deletes whatever a revision drops, with its data. This file runs Helm so that claims, CRDs and namespaces stay.

export interface Release {
  name: string;
  namespace: string;
}

export interface Revision {
  version: number;
  /** Helm's word, such as deployed, superseded, failed or pending-upgrade. */
  status: string;
  secret: string;
  stored: string;
}

const selectorOf = ({ name }: Release): string => `owner=helm,name=${name}`;

/** Returns the release's revisions, oldest first. */
export async function revisionsOf({ core }: KubernetesApi, release: Release): Promise<Revision[]> {
  const { items } = await core.listNamespacedSecret({
    namespace: release.namespace,
    labelSelector: selectorOf(release),
  });
  return items
    .map(({ metadata, data }) => ({
      ...{ version: Number(metadata?.labels?.version), status: metadata?.labels?.status ?? "" },
      ...{ secret: metadata?.name ?? "", stored: data?.release ?? "" },
    }))
    .sort((a, b) => a.version - b.version);
}

export const deployedAmong = (revisions: Revision[]): Revision | undefined =>
  revisions.findLast(({ status }) => status === "deployed");

/** Helm stores a revision as gzipped JSON in base64, to which the API adds base64 again. */
function decode({ stored }: Revision): { manifest?: string } {
  const bytes = Buffer.from(Buffer.from(stored, "base64").toString(), "base64");
  // Whoever may write a Secret could make its one mebibyte unpack to a gibibyte.
  return JSON.parse(String(bytes[0] === 0x1f ? gunzipSync(bytes, { maxOutputLength: 64 * 2 ** 20 }) : bytes));
}

async function rewriteManifest(
  api: KubernetesApi,
  { namespace }: Release,
  revision: Revision,
  manifests: Manifest[],
): Promise<void> {
  const manifest = manifests.map((each) => `---\n${JSON.stringify(each)}\n`).join("");
  const release = gzipSync(JSON.stringify({ ...decode(revision), manifest })).toString("base64");
  await api.core.patchNamespacedSecret(
    { namespace, name: revision.secret, body: { stringData: { release } } },
    api.mergePatch,
  );
}

export const manifestsOf = (site: Pick<AppSite, "parse">, revision: Revision | undefined): Promise<Manifest[]> =>
  site.parse(revision ? [{ path: revision.secret, text: decode(revision).manifest ?? "" }] : []);

/** An object whose kind the cluster no longer serves keeps the namespace that it names. */
export function objectsAmong(objects: ObjectApi, manifests: Manifest[], { namespace }: Release): Promise<AppObject[]> {
  return Promise.all(
    manifests.map(describeObject).map(async (object) => (await objects.placed(object, namespace)) ?? object),
  );
}

/** Helm refuses to continue a release that was interrupted. Call this only once no Helm is at work on it. */
export async function dropPendingRevisions({ core }: KubernetesApi, release: Release): Promise<void> {
  const labelSelector = `${selectorOf(release)},status in (pending-install,pending-upgrade,pending-rollback)`;
  await core.deleteCollectionNamespacedSecret({ namespace: release.namespace, labelSelector });
}

/** An upgrade and a rollback spare an object whose live copy has Helm's annotation. */
export async function protectData(objects: ObjectApi, all: ObjectName[]): Promise<void> {
  for (const object of all.filter(dataIn))
    await objects.patchMetadata(object, { annotations: { [RESOURCE_POLICY]: "keep" } });
}

export const helmOptions = ({ namespace }: Release, timeoutMs: number): string[] => [
  `--namespace=${namespace}`,
  `--timeout=${Math.ceil(timeoutMs / 1000)}s`,
];

/**
 * Returns the release to a revision, and resolves to that revision's objects. Resolves to undefined if there is no
 * later one to take back, as when the chart could not be rendered.
 */
export async function rollBack(
  site: AppSite,
  release: Release,
  version: number,
  timeoutMs: number,
): Promise<AppObject[] | undefined> {
  const restored = await site.withApi(async (objects) => {
    const revisions = await revisionsOf(objects.api, release);
    const [good, last] = [revisions.find((each) => each.version === version), revisions.at(-1)];
    if (!good || !last || good === last) return undefined;
    const [wanted, failing] = [await manifestsOf(site, good), await manifestsOf(site, last)];
    const [back, present] = [
      await objectsAmong(objects, wanted, release),
      await objectsAmong(objects, failing, release),
    ];
    await protectData(objects, present);
    // Helm fails on an object that exists but is not in the last revision, such as a claim that was kept.
    const listed = new Set(present.map(identityOf));
    const unlisted = wanted.filter((_, index) => back[index] && !listed.has(identityOf(back[index])));
    if (unlisted.length > 0) await rewriteManifest(objects.api, release, last, [...failing, ...unlisted]);
    return back;
  });
  if (restored)
    await site.helm({ args: ["rollback", release.name, String(version), ...helmOptions(release, timeoutMs)] });
  return restored;
}

/** An uninstall ignores the annotations of live objects, so those that hold data are taken out of the release first. */
export async function uninstall(site: AppSite, release: Release, appImage: string, timeoutMs: number): Promise<void> {
  const exists = await site.withApi(async ({ api }) => {
    const last = (await revisionsOf(api, release)).at(-1);
    const manifests = await manifestsOf(site, last);
    await site.confirm();
    if (last && manifests.some(dataIn))
      await rewriteManifest(
        api,
        release,
        last,
        manifests.filter((each) => !dataIn(each)),
      );
    return last !== undefined;
  });
  if (exists) await site.helm({ args: ["uninstall", release.name, ...helmOptions(release, timeoutMs)], appImage });
}
