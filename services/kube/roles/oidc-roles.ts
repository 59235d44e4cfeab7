import { compareOidcBindings } from "../../../lib/cluster/oidc.js";
import type { RoleBinding } from "../../../lib/contracts/types.js";
import { failed } from "../../../lib/errors.js";
import type { Step } from "../../../lib/steps/step.js";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import {
  createBinding,
  deleteBinding,
  hasClusterRole,
  hasNamespace,
  listBindings,
  readBinding,
  summariseBinding,
} from "./role-bindings.js";

/** Marks the bindings that follow spec.api.oidc.bindings. */
const LABEL = "slipway.io/oidc";

export async function listOidcBindings(api: KubernetesApi): Promise<RoleBinding[]> {
  return (await listBindings(api, LABEL)).map(summariseBinding);
}

async function ensureAbsent(step: Step, api: KubernetesApi, binding: RoleBinding): Promise<void> {
  const present = await readBinding(api, binding);
  if (!present) return;
  await step.confirm();
  await deleteBinding(api, present);
}

export async function revokeRoles(step: Step, api: KubernetesApi): Promise<void> {
  const { unwanted } = compareOidcBindings(step.recipe, await listOidcBindings(api));
  for (const binding of unwanted) await ensureAbsent(step, api, binding);
}

/** A role that does not exist fails the step, but only after the other bindings have been made. */
export async function grantRoles(step: Step, api: KubernetesApi): Promise<void> {
  const unknownRoles = new Set<string>();
  for (const binding of compareOidcBindings(step.recipe, await listOidcBindings(api)).missing) {
    const [role, name] = [binding.role?.name ?? "", binding.namespace];
    if (!(await hasClusterRole(api, role))) {
      unknownRoles.add(role);
      continue;
    }
    if (name && !(await hasNamespace(api, name))) await api.core.createNamespace({ body: { metadata: { name } } });
    // A binding that has lost its label still holds the name.
    await ensureAbsent(step, api, binding);
    await createBinding(api, binding, { labels: { [LABEL]: "binding" } });
  }
  if (unknownRoles.size === 0) return;
  throw failed({
    code: "ROLE_NOT_FOUND",
    message: `spec.api.oidc.bindings names a ClusterRole that the cluster lacks: ${[...unknownRoles].join(", ")}`,
    next: "create the role or correct its name, then run the same command again",
  });
}
