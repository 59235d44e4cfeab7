import { compareOidcBindings, describeBinding } from "../../../lib/cluster/oidc.js";
import type { LiveCluster, Recipe, Topology } from "../../../lib/contracts/types.js";
import type { Findings } from "../cluster/findings.js";
import { liveSettingsOf } from "../cluster/observed.js";
import { providerFlagsIn } from "../cluster/recipe/resolve-oidc.js";
import { change, inOrder, type Work } from "./draft.js";
import { stagesFor } from "./stage.js";

/** This comes first in a plan, so that no later failure keeps a right alive, and no new issuer's users get an old one. */
export function revokeOidcRoles(recipe: Recipe, live: LiveCluster | undefined, topology: Topology): Work {
  const { unwanted } = compareOidcBindings(recipe, live?.oidcBindings ?? []);
  if (unwanted.length === 0) return inOrder();
  return {
    stages: stagesFor(recipe, topology).once("revoke-roles", { barrier: true }),
    changes: unwanted.map((binding) => change("revoke-role", undefined, describeBinding(binding))),
  };
}

/** This follows the apps, which may bring the roles and the namespaces. */
export function grantOidcRoles(recipe: Recipe, live: LiveCluster | undefined, topology: Topology): Work {
  const { missing } = compareOidcBindings(recipe, live?.oidcBindings ?? []);
  if (missing.length === 0) return inOrder();
  return {
    stages: stagesFor(recipe, topology).once("grant-roles", { barrier: true }),
    changes: missing.map((binding) => change("grant-role", undefined, describeBinding(binding))),
  };
}

/** A rollout keeps the flags that someone else has put in kubeadm's settings, and with this one no API server would start. */
export function checkOidcFits(recipe: Recipe | undefined, live: LiveCluster | undefined, findings: Findings): void {
  if (!recipe?.api?.oidc || !providerFlagsIn(liveSettingsOf(live)).includes("authentication-config")) return;
  findings.refuse({
    code: "INVALID_OIDC",
    message: "spec.api.oidc cannot go with the flag authentication-config, which the cluster's API servers have",
    next: "add the provider to that flag's file instead, or remove the flag with an apply of its own first",
  });
}

/** An adoption restarts nothing, and records the file's settings as the cluster's, so the flags would never arrive. */
export function checkAdoptionWithoutOidc(recipe: Recipe, live: LiveCluster, findings: Findings): void {
  if (!recipe.api?.oidc || live.state) return;
  findings.refuse({
    code: "CANNOT_ADOPT",
    message: "an adoption changes no API server, so it cannot set up spec.api.oidc",
    next: "adopt the cluster without that section, then add it and run `slipway apply -f FILE`",
  });
}
