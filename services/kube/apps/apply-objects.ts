import type { V1ObjectMeta } from "@kubernetes/client-node";
import { dataIn, kindOf, titleOf } from "../../../lib/cluster/apps.js";
import { isDocument } from "../../../lib/cluster/kubeadm-settings.js";
import { describeObject, type Manifest } from "../../../lib/clusterfile/manifests.js";
import type { AppObject } from "../../../lib/contracts/types.js";
import { codeOf, failed } from "../../../lib/errors.js";
import { waitFor } from "../../../lib/waiting.js";
import { CONFLICT, reasonOf, SERVER_ERROR, TOO_MANY_REQUESTS } from "../access/kubernetes-api.js";
import type { Progress } from "./app-site.js";
import type { LiveObject, ObjectApi } from "./object-api.js";

export const FIELD_MANAGER = "slipway";
export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const CLIENT_SIDE_MANAGER = "kubectl-client-side-apply";

/** An operator may still register a kind, but a mistyped one must not use up the whole timeout. */
const UNKNOWN_KIND_MS = 120_000;

/** An object that is about to be applied, and its metadata if it exists already. */
export interface Arrival {
  object: AppObject;
  existing: V1ObjectMeta | undefined;
}

export interface Application {
  namespace: string;
  manager: string;
  timeoutMs: number;
  progress: Progress;
  /** Sees objects before they are first written. */
  beforeApplying(arrivals: Arrival[]): Promise<void>;
}

interface Pending {
  manifest: Manifest;
  arrival?: Arrival;
  /** Why the object has not been applied yet. */
  obstacle?: string;
}

/**
 * Hands the fields that `kubectl apply` owns to the app's manager. They would otherwise stay for ever, even once the
 * manifest has dropped them.
 */
async function takeOverFields(objects: ObjectApi, object: AppObject, manager: string): Promise<void> {
  const { managedFields: entries = [], resourceVersion } = (await objects.metadataOf(object)) ?? {};
  const own = entries.find((entry) => entry.manager === CLIENT_SIDE_MANAGER && !entry.subresource);
  if (!own || entries.some((entry) => entry.manager === manager)) return;
  const managedFields = entries.map((entry) => (entry === own ? { ...entry, manager, operation: "Apply" } : entry));
  await objects.patchMetadata(object, { managedFields, resourceVersion });
}

/** The API never stores `stringData`, so it would not remove a key that a manifest drops from there. */
function bodyOf(manifest: Manifest, { namespace }: AppObject): object {
  // A manifest that was exported from a cluster has fields which make an apply fail.
  const metadata = { ...manifest.metadata, uid: undefined, resourceVersion: undefined, managedFields: undefined };
  const body = { ...manifest, metadata: { ...metadata, namespace: namespace || undefined } };
  const { stringData, data } = manifest;
  if (kindOf(manifest) !== "/Secret" || !isDocument(stringData)) return body;
  const encoded = Object.entries(stringData).map(([key, text]) => [
    key,
    Buffer.from(String(text ?? "")).toString("base64"),
  ]);
  return { ...body, stringData: undefined, data: { ...(isDocument(data) && data), ...Object.fromEntries(encoded) } };
}

/** A webhook of the app itself, a new CRD or a namespace's first account may need a moment. */
function mayPass(error: unknown): boolean {
  const [status, reason] = [Number(codeOf(error)), reasonOf(error)];
  // The API answers a manifest that does not fit its schema with status 500.
  if (/failed to create typed patch object/.test(reason)) return false;
  const isEarly =
    /serviceaccount "[^"]*" not found|is being terminated|could not find the requested resource|definition is terminating/.test(
      reason,
    );
  return isEarly || status === CONFLICT || status === TOO_MANY_REQUESTS || status >= SERVER_ERROR;
}

type Conditions = { status?: { conditions?: { type: string; status: string; message?: string }[] | null } };

/** Returns why the object must be applied again, or undefined once it is in place. */
async function applyOne(
  objects: ObjectApi,
  manifest: Manifest,
  { object, existing }: Arrival,
  manager: string,
): Promise<string | undefined> {
  try {
    if (existing && !object.stays) await takeOverFields(objects, object, manager);
    const { metadata, status }: LiveObject & Conditions = await objects.apply(
      object,
      bodyOf(manifest, object),
      manager,
    );
    if (metadata.deletionTimestamp) return "its earlier version is still being deleted";
    const established = status?.conditions?.find(({ type }) => type === "Established");
    return dataIn(object) === "crds" && established?.status !== "True" ? "it is not established yet" : undefined;
  } catch (error) {
    if (typeof codeOf(error) !== "number") throw error;
    if (mayPass(error)) return reasonOf(error);
    if (kindOf(object) === "batch/Job" && !object.stays && /field is immutable/.test(reasonOf(error))) {
      await objects.delete(object);
      return "a Job cannot be changed, so it is being replaced";
    }
    throw failed({
      code: "APP_OBJECT_REFUSED",
      message: `the Kubernetes API refused ${titleOf(object)}`,
      // The API quotes the values that it refuses.
      output:
        kindOf(object) === "/Secret"
          ? reasonOf(error).replace(/(Invalid value|got):? .*/s, "$1 [hidden]")
          : reasonOf(error),
      next: "fix the manifest or its settings, then run the same command again",
    });
  }
}

/** Tries each object once, in order, and returns those that have to be tried again. */
async function applyRound(objects: ObjectApi, pending: Pending[], application: Application): Promise<Pending[]> {
  objects.forgetKinds();
  const arrivals: Arrival[] = [];
  for (const each of pending.filter(({ arrival }) => !arrival)) {
    try {
      const object = await objects.placed(describeObject(each.manifest), application.namespace);
      each.arrival = object && { object, existing: await objects.metadataOf(object) };
      each.obstacle = undefined;
    } catch (error) {
      if (!mayPass(error)) throw error;
      each.obstacle = reasonOf(error);
    }
    if (each.arrival) arrivals.push(each.arrival);
  }
  if (arrivals.length > 0) await application.beforeApplying(arrivals);
  for (const each of pending) {
    application.progress.signal.throwIfAborted();
    if (each.arrival) each.obstacle = await applyOne(objects, each.manifest, each.arrival, application.manager);
  }
  return pending.filter(({ arrival, obstacle }) => !arrival || obstacle);
}

const describe = ({ manifest, obstacle }: Pending): string =>
  `${manifest.kind} ${manifest.metadata.name}: ${obstacle ?? `the cluster has no such kind in ${manifest.apiVersion}`}`;

/** Applies objects on the server's side: first the CRDs and namespaces, and once those serve, the rest in order. */
export async function applyObjects(objects: ObjectApi, manifests: Manifest[], application: Application): Promise<void> {
  const { timeoutMs, progress } = application;
  const isFoundation = (manifest: Manifest): boolean => ["crds", "namespaces"].includes(dataIn(manifest) ?? "");
  const startedAt = Date.now();
  for (const group of [manifests.filter(isFoundation), manifests.filter((manifest) => !isFoundation(manifest))]) {
    let pending = group.map((manifest): Pending => ({ manifest }));
    const isOver = async (): Promise<boolean> => {
      pending = await applyRound(objects, pending, application);
      if (pending[0]) progress.report({ status: `waiting to apply ${describe(pending[0])}` });
      return (
        pending.length === 0 || (pending.every(({ obstacle }) => !obstacle) && Date.now() - startedAt > UNKNOWN_KIND_MS)
      );
    };
    await waitFor(isOver, { timeoutMs: startedAt + timeoutMs - Date.now(), signal: progress.signal });
    if (pending.length === 0) continue;
    throw failed({
      code: "APP_OBJECT_REFUSED",
      message: "the Kubernetes API did not take all of the app's objects in time",
      output: pending.map(describe).join("\n"),
      next: "list the app after the one that brings these kinds or webhooks, or fix its manifests, then run the same command again",
    });
  }
}
