import type { V1RoleBinding } from "@kubernetes/client-node";
import type { RoleBinding } from "../../../lib/contracts/types.js";
import { allItems, type KubernetesApi, NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";

// A ClusterRoleBinding has the fields of a RoleBinding, so this file treats it as one without a namespace.

const apiGroup = "rbac.authorization.k8s.io";

export async function listBindings({ rbac }: KubernetesApi, labelSelector: string): Promise<V1RoleBinding[]> {
  const lists = await Promise.all([
    allItems((page) => rbac.listClusterRoleBinding({ ...page, labelSelector })),
    allItems((page) => rbac.listRoleBindingForAllNamespaces({ ...page, labelSelector })),
  ]);
  return lists.flat();
}

export function readBinding(
  { rbac }: KubernetesApi,
  { name, namespace }: Pick<RoleBinding, "name" | "namespace">,
): Promise<V1RoleBinding | undefined> {
  return unlessStatus(
    NOT_FOUND,
    namespace ? rbac.readNamespacedRoleBinding({ name, namespace }) : rbac.readClusterRoleBinding({ name }),
  );
}

export function createBinding(
  { rbac }: KubernetesApi,
  { name, namespace, role, subjects }: RoleBinding,
  marks: { labels: Record<string, string>; annotations?: Record<string, string> },
): Promise<V1RoleBinding> {
  const body = {
    metadata: { name, ...marks },
    roleRef: { apiGroup, kind: "", name: "", ...role },
    subjects: subjects.map((subject) => ({ apiGroup, ...subject })),
  };
  return namespace ? rbac.createNamespacedRoleBinding({ namespace, body }) : rbac.createClusterRoleBinding({ body });
}

/** Deletes this very object, and not a later one of its name. */
export async function deleteBinding({ rbac }: KubernetesApi, binding: V1RoleBinding): Promise<void> {
  const { name = "", namespace, uid, finalizers = [] } = binding.metadata ?? {};
  // A finalizer would keep a deleted binding in effect.
  if (finalizers.length > 0) {
    const body = { ...binding, metadata: { ...binding.metadata, finalizers: [] } };
    await (namespace
      ? rbac.replaceNamespacedRoleBinding({ name, namespace, body })
      : rbac.replaceClusterRoleBinding({ name, body }));
  }
  const body = { preconditions: { uid } };
  await unlessStatus(
    NOT_FOUND,
    namespace
      ? rbac.deleteNamespacedRoleBinding({ name, namespace, body })
      : rbac.deleteClusterRoleBinding({ name, body }),
  );
}

export const summariseBinding = ({ metadata, roleRef, subjects = [] }: V1RoleBinding): RoleBinding => ({
  name: metadata?.name ?? "",
  namespace: metadata?.namespace ?? "",
  role: { kind: roleRef.kind, name: roleRef.name },
  subjects: subjects.map(({ kind, name }) => ({ kind, name })),
});

/** The API server accepts a binding of a role that does not exist, and that binding then allows nothing. */
export async function hasClusterRole({ rbac }: KubernetesApi, name: string): Promise<boolean> {
  return (await unlessStatus(NOT_FOUND, rbac.readClusterRole({ name }))) !== undefined;
}

export async function hasNamespace({ core }: KubernetesApi, name: string): Promise<boolean> {
  return (await unlessStatus(NOT_FOUND, core.readNamespace({ name }))) !== undefined;
}
