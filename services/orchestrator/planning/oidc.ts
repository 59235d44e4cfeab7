import { flagsOf } from "../../../lib/cluster/hardening.js";
import { type Document, documentOf, mapAt } from "../../../lib/cluster/kubeadm-settings.js";
import { compareOidcBindings, describeBinding, OIDC_CA_FILE } from "../../../lib/cluster/oidc.js";
import type { LiveCluster, Recipe, Topology } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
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

function providerOf(settings: Document): Record<string, string> {
  const flags = Object.entries(flagsOf(mapAt(settings, "apiServer")));
  return Object.fromEntries(flags.filter(([name]) => providerFlagsIn(settings).includes(name)));
}

/** Refuses the plans after which an API server would not start, or would lack flags that count as applied. */
export function checkOidcFits(
  recipe: Recipe | undefined,
  live: LiveCluster | undefined,
  { hasRollout, addsMaster }: { hasRollout: boolean; addsMaster: boolean },
  findings: Findings,
): void {
  if (!recipe || !live?.clusterConfiguration) return;
  const [running, wanted] = [providerOf(liveSettingsOf(live)), providerOf(documentOf(recipe, "ClusterConfiguration"))];
  const refuse = (message: string, next: string): void => findings.refuse({ code: "INVALID_OIDC", message, next });
  // The end of an install records the file's settings as the cluster's, with no rollout.
  if (!live.state && digestOf(running) !== digestOf(wanted))
    refuse(
      "the unfinished install began with other settings for OIDC than the file has now",
      "finish the install with the earlier settings and then change them, or run `slipway delete` and start again",
    );
  // A rollout keeps the flags that someone else has put in kubeadm's settings.
  if (hasRollout && recipe.api?.oidc && running["authentication-config"])
    refuse(
      "spec.api.oidc cannot go with the flag authentication-config, which the cluster's API servers have",
      "add the provider to that flag's file instead, or remove the flag with an apply of its own first",
    );
  // A master joins with the cluster's flags, and gets the file from the recipe.
  const lacksCa = running["oidc-ca-file"] === OIDC_CA_FILE && wanted["oidc-ca-file"] !== OIDC_CA_FILE;
  const wasOurs = providerOf(documentOf(live.state ?? recipe, "ClusterConfiguration"))["oidc-ca-file"] === OIDC_CA_FILE;
  if (addsMaster && !hasRollout && lacksCa && wasOurs)
    refuse(
      "the cluster's API servers need the issuer's CA, and spec.api.oidc has none to give a new master",
      "add the master with `slipway apply -f FILE`",
    );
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
