import type { OidcSettings, Recipe, RoleBinding } from "../contracts/types.js";
import { digestOf } from "../digest.js";

// The `--oidc-*` flags serve every supported version. Structured authentication is on by default only from 1.30.

/** kubeadm mounts this folder into the API server's pod already. */
export const OIDC_CA_FILE = "/etc/kubernetes/pki/oidc-ca.crt";

export function oidcFlags(oidc: OidcSettings): Record<string, string> {
  const flags = {
    "oidc-ca-file": oidc.ca && OIDC_CA_FILE,
    "oidc-client-id": oidc.clientId,
    "oidc-groups-claim": oidc.groupsClaim,
    "oidc-groups-prefix": oidc.groupsPrefix,
    "oidc-issuer-url": oidc.issuer,
    "oidc-required-claim": oidc.requiredClaim,
    "oidc-signing-algs": oidc.signingAlgorithms.join(),
    "oidc-username-claim": oidc.usernameClaim,
    "oidc-username-prefix": oidc.usernamePrefix,
  };
  return Object.fromEntries(Object.entries(flags).filter(([, value]) => value));
}

/** A binding's role cannot be changed, so the name follows from the role and the subject. */
function wantedBindings({ api }: Recipe): RoleBinding[] {
  if (!api?.oidc) return [];
  const { bindings, groupsPrefix, usernamePrefix } = api.oidc;
  return bindings.map(({ group, user, role, namespace }) => {
    const subject = group
      ? { kind: "Group", name: groupsPrefix + group }
      : { kind: "User", name: usernamePrefix + user };
    const name = `slipway-oidc-${digestOf([subject, role]).slice(0, 12)}`;
    return { name, namespace, role: { kind: "ClusterRole", name: role }, subjects: [subject] };
  });
}

/** Compares the bindings that Slipway has made with the Clusterfile's. One that was edited is in both lists. */
export function compareOidcBindings(
  recipe: Recipe,
  present: RoleBinding[],
): { missing: RoleBinding[]; unwanted: RoleBinding[] } {
  const byContent = (bindings: RoleBinding[]): Map<string, RoleBinding> =>
    new Map(bindings.map((binding) => [JSON.stringify([binding.name, describeBinding(binding)]), binding]));
  const onlyIn = (one: Map<string, RoleBinding>, other: Map<string, RoleBinding>): RoleBinding[] =>
    [...one].flatMap(([content, binding]) => (other.has(content) ? [] : binding));
  const [wanted, found] = [byContent(wantedBindings(recipe)), byContent(present)];
  return { missing: onlyIn(wanted, found), unwanted: onlyIn(found, wanted) };
}

export function describeBinding({ role, subjects, namespace }: RoleBinding): string {
  const holders = subjects.map(({ kind, name }) => `${kind} ${name}`).join(", ") || "nobody";
  return `${role?.kind} ${role?.name} for ${holders} in ${namespace ? `the namespace ${namespace}` : "the whole cluster"}`;
}
