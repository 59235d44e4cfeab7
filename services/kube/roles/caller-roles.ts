import { randomBytes } from "node:crypto";
import type { V1RoleBinding } from "@kubernetes/client-node";
import type { CallerRemoval, KubeconfigQuery } from "../../../lib/contracts/types.js";
import { digestOf, sha256 } from "../../../lib/digest.js";
import { notFound, transient } from "../../../lib/errors.js";
import { CONFLICT, type KubernetesApi, unlessStatus } from "../access/kubernetes-api.js";
import {
  createBinding,
  deleteBinding,
  hasClusterRole,
  hasNamespace,
  listBindings,
  readBinding,
} from "./role-bindings.js";

// Kubernetes cannot revoke a certificate. So a kubeconfig gets its rights from a group with a random name: once that
// group's binding is deleted, no later binding makes the certificate valid again.

/** The annotation holds the caller's name. The label holds a digest of it, since a label allows fewer characters. */
const CALLER = "slipway.io/caller";
/** Holds the time of this caller's last removal, as it was known when the binding was created. */
const MADE_AFTER = "slipway.io/after-removal";

type Rights = Pick<KubeconfigQuery, "role" | "namespace">;

export const isFullAccess = ({ role, namespace }: Rights): boolean => role === "cluster-admin" && !namespace;

const idOf = (caller: string): string => sha256(caller).slice(0, 12);
const adminBindingOf = (caller: string): string => `slipway-caller-${idOf(caller)}`;

/** Both times come from the access file, so no clock needs to be right. */
const predates = ({ metadata }: V1RoleBinding, removedAt: string): boolean =>
  (metadata?.annotations?.[MADE_AFTER] ?? "") < removedAt;

/**
 * Deletes the bindings of these callers' certificates, and returns the callers who had any. With `removedAt`, the
 * bindings of a caller who has since been added again stay.
 */
export async function revokeEach(api: KubernetesApi, removals: CallerRemoval[]): Promise<{ callers: string[] }> {
  const [labelled, callers] = [await listBindings(api, CALLER), new Set<string>()];
  for (const { caller, removedAt } of removals) {
    // A binding of cluster-admin may have no label, and is found by its name.
    const name = adminBindingOf(caller);
    const lesser = labelled.filter(
      ({ metadata }) => metadata?.labels?.[CALLER] === idOf(caller) && metadata.name !== name,
    );
    for (const binding of [await readBinding(api, { name, namespace: "" }), ...lesser]) {
      if (!binding || (removedAt && !predates(binding, removedAt))) continue;
      await deleteBinding(api, binding);
      callers.add(caller);
    }
  }
  return { callers: [...callers] };
}

async function requireRights(api: KubernetesApi, { role, namespace }: Rights): Promise<void> {
  if (!(await hasClusterRole(api, role))) {
    const next = "name one such as view, edit or admin; see `kubectl get clusterroles`";
    throw notFound({ code: "ROLE_NOT_FOUND", message: `the cluster has no ClusterRole ${role}`, next });
  }
  if (namespace && !(await hasNamespace(api, namespace))) {
    const next = "create it, or correct its name";
    throw notFound({ code: "NAMESPACE_NOT_FOUND", message: `the cluster has no namespace ${namespace}`, next });
  }
}

/** Returns the group that gives one caller's certificates this role, in this namespace or in the whole cluster. */
export async function ensureGroupOf(api: KubernetesApi, query: Rights & CallerRemoval): Promise<string> {
  const { caller, removedAt, role, namespace } = query;
  await requireRights(api, query);
  if (removedAt) await revokeEach(api, [{ caller, removedAt }]);
  const scope = isFullAccess(query) ? [] : [digestOf([caller, role, namespace]).slice(0, 16)];
  const place = { name: [adminBindingOf(caller), ...scope].join("-"), namespace };
  const stem = ["slipway", ...scope].join(":");

  // A namespace's administrator can edit the binding. Signing whatever group it then names would hand out that
  // group's rights, such as those of system:masters, so only a group that was made for these very rights is used.
  const ownGroupIn = (binding: V1RoleBinding | undefined): string | undefined => {
    const { roleRef, subjects, metadata } = binding ?? {};
    const isRevocable = isFullAccess(query) || metadata?.labels?.[CALLER] === idOf(caller);
    if (!isRevocable || roleRef?.kind !== "ClusterRole" || roleRef.name !== role) return undefined;
    return subjects?.find(
      ({ kind, name }) => kind === "Group" && name.replace(/:[0-9a-f]{16}$/, "") === stem && name !== stem,
    )?.name;
  };
  const earlier = await readBinding(api, place);
  const kept = ownGroupIn(earlier);
  if (kept) return kept;
  if (earlier) await deleteBinding(api, earlier);
  const subjects = [{ kind: "Group", name: `${stem}:${randomBytes(8).toString("hex")}` }];
  const marks = {
    labels: { [CALLER]: idOf(caller) },
    annotations: { [CALLER]: caller, ...(removedAt && { [MADE_AFTER]: removedAt }) },
  };
  const creation = createBinding(api, { ...place, role: { kind: "ClusterRole", name: role }, subjects }, marks);
  const group = ownGroupIn((await unlessStatus(CONFLICT, creation)) ?? (await readBinding(api, place)));
  if (group) return group;
  const message = `something else changed the binding ${place.name} while it was being made`;
  throw transient({ code: "KUBERNETES_API_ERROR", message, next: "run the same command again" });
}
