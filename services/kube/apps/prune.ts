import type { V1ObjectMeta } from "@kubernetes/client-node";
import { dataIn, identityOf, kindOf, titleOf } from "../../../lib/cluster/apps.js";
import { RESOURCE_POLICY } from "../../../lib/clusterfile/manifests.js";
import type { AppObject } from "../../../lib/contracts/types.js";
import { codeOf, failed } from "../../../lib/errors.js";
import { waitFor } from "../../../lib/waiting.js";
import { reasonOf } from "../access/kubernetes-api.js";
import type { AppSite } from "./app-site.js";
import type { ObjectApi, Resource } from "./object-api.js";
import { objectsOfOthers } from "./records.js";

const SYSTEM_NAMESPACES: string[] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/** Kubernetes puts these into every namespace, or derives them from other objects. */
function isAutomatic({ kind }: Resource, { name, annotations, labels }: V1ObjectMeta): boolean {
  return (
    kind === "Event" ||
    (kind === "Endpoints" && labels?.["endpoints.kubernetes.io/managed-by"] !== undefined) ||
    (kind === "ServiceAccount" && name === "default") ||
    (kind === "ConfigMap" && name === "kube-root-ca.crt") ||
    (kind === "Secret" && annotations?.["kubernetes.io/service-account.name"] === "default")
  );
}

/** Names something in the namespace that would be lost with it. */
async function occupantOf(objects: ObjectApi, namespace: string): Promise<string | undefined> {
  try {
    const resources = await objects.namespacedResources();
    const kinds = new Set(resources.map(kindOf));
    for (const resource of resources) {
      // An object whose owner is in the namespace goes with that owner, or that owner is found too.
      const followsOwner = ({ ownerReferences = [] }: V1ObjectMeta): boolean =>
        !dataIn(resource) && ownerReferences.some((owner) => kinds.has(kindOf(owner)));
      const occupant = (await objects.list(resource, namespace)).find(
        (each) => !each.deletionTimestamp && !isAutomatic(resource, each) && !followsOwner(each),
      );
      if (occupant) return `it still holds ${resource.kind} ${occupant.name}`;
    }
    return undefined;
  } catch (error) {
    if (typeof codeOf(error) !== "number") throw error;
    return `not all that it holds can be listed (${reasonOf(error)})`;
  }
}

/** A StatefulSet creates its claims itself, so no manifest names them. */
async function claimsOf({ api }: ObjectApi, set: AppObject): Promise<AppObject[]> {
  if (set.claimPrefixes.length === 0 || set.stays) return [];
  const { items } = await api.core.listNamespacedPersistentVolumeClaim({ namespace: set.namespace });
  return items
    .map(({ metadata }) => metadata?.name ?? "")
    .filter((name) => /-\d+$/.test(name) && set.claimPrefixes.includes(name.replace(/\d+$/, "")))
    .map((name) => ({ ...set, apiVersion: "v1", kind: "PersistentVolumeClaim", name, claimPrefixes: [] }));
}

export interface Pruning {
  key: string;
  /** The objects that the app has had. */
  earlier: AppObject[];
  /** The objects that the app still has. */
  current: AppObject[];
  /** The words of `DELETABLE` that the user has given. */
  deletes: string[];
  timeoutMs: number;
}

/** An operator must still run while the finalizers of its custom resources are due, so those resources go first. */
function rankOf(object: AppObject, customKinds: ReadonlySet<string>): number {
  if (customKinds.has(kindOf(object))) return 0;
  return { claims: 2, crds: 2, namespaces: 3 }[dataIn(object) ?? ""] ?? 1;
}

async function awaitGone(site: AppSite, objects: ObjectApi, deleted: AppObject[], timeoutMs: number): Promise<void> {
  const left = new Map(deleted.map((object) => [object, ""]));
  const areGone = async (): Promise<boolean> => {
    for (const object of [...left.keys()]) {
      const metadata = await objects.metadataOf(object);
      // Without the mark, this is a new object that a controller has made under the same name.
      if (metadata?.deletionTimestamp)
        left.set(object, `${titleOf(object)} waits for ${metadata.finalizers?.join(", ") ?? "its content"}`);
      else left.delete(object);
    }
    const [status] = left.values();
    if (status) site.report({ status });
    return left.size === 0;
  };
  if (await waitFor(areGone, { timeoutMs, signal: site.signal })) return;
  throw failed({
    code: "APP_OBJECT_STUCK",
    message: "some objects of the app were deleted, but have not gone",
    output: [...left.values()].join("\n"),
    next: "see what holds them with `kubectl describe`, then run the same command again",
  });
}

/** Deletes the objects that an app no longer has. Returns the ones that were kept for their data. */
export async function prune(site: AppSite, objects: ObjectApi, pruning: Pruning): Promise<AppObject[]> {
  const { key, earlier, current, deletes, timeoutMs } = pruning;
  const wanted = new Set(current.map(identityOf));
  const dropped = earlier.filter((object) => !wanted.has(identityOf(object)));
  if (dropped.length === 0) return [];
  const others = await objectsOfOthers(objects.api, key);
  const own = dropped.filter((object) => !others.has(identityOf(object)));
  const claims = (await Promise.all(own.map((object) => claimsOf(objects, object)))).flat();
  // A claim that was kept earlier may have come back into use, together with its StatefulSet.
  const inUse = new Set((await Promise.all(current.map((object) => claimsOf(objects, object)))).flat().map(identityOf));
  const candidates = [...claims, ...own].filter(
    (object) => !wanted.has(identityOf(object)) && !inUse.has(identityOf(object)),
  );

  const reasonToKeep = async (object: AppObject, { annotations }: V1ObjectMeta): Promise<string | undefined> => {
    const data = dataIn(object);
    // On a kind that holds data, the live annotation may be Slipway's own.
    if (object.stays || (!data && annotations?.[RESOURCE_POLICY] === "keep"))
      return "it was there before the app, or is marked to stay";
    if (data === "namespaces" && SYSTEM_NAMESPACES.includes(object.name)) return "it belongs to Kubernetes";
    if (!data || deletes.includes(data)) return undefined;
    return data === "namespaces" ? occupantOf(objects, object.name) : `${data} are kept`;
  };

  const customKinds = new Set<string>();
  for (const object of candidates) {
    const plural = (await objects.resourceOf(object))?.name;
    const name = `${plural}.${object.apiVersion.split("/")[0]}`;
    if (earlier.some((each) => dataIn(each) === "crds" && each.name === name)) customKinds.add(kindOf(object));
  }
  const kept: AppObject[] = [];
  for (const rank of [0, 1, 2, 3]) {
    const deleted: AppObject[] = [];
    for (const object of candidates.filter((each) => rankOf(each, customKinds) === rank).reverse()) {
      const metadata = await objects.metadataOf(object);
      if (!metadata) continue;
      const reason = await reasonToKeep(object, metadata);
      site.note(reason ? `Kept ${titleOf(object)}: ${reason}.` : `Deleting ${titleOf(object)}.`);
      if (reason) kept.push({ ...object, digest: "" });
      else {
        await site.confirm();
        await objects.delete(object);
        deleted.push(object);
      }
    }
    // A namespace takes its time, and never goes while one of the cluster's API groups is down.
    if (rank < 3) await awaitGone(site, objects, deleted, timeoutMs);
  }
  return kept;
}
