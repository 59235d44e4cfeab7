import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { type Document, documentOf, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import { oidcFlags } from "../../../../lib/cluster/oidc.js";
import type { Recipe } from "../../../../lib/contracts/types.js";
import { badInput } from "../../../../lib/errors.js";

/** Returns the API server's flags that set up a provider of tokens. The API server refuses both kinds together. */
export function providerFlagsIn(settings: Document): string[] {
  const { extraArgs = {} } = mapAt(settings, "apiServer");
  const names: string[] = Array.isArray(extraArgs) ? extraArgs.map(({ name }) => name) : Object.keys(extraArgs ?? {});
  return names.filter((name) => name.startsWith("oidc-") || name === "authentication-config");
}

/** Adds the flags of spec.api.oidc to kubeadm's settings, so that a change of them is a rollout like any other. */
export function withOidcFlags(recipe: Recipe): Recipe {
  const oidc = recipe.api?.oidc;
  if (!oidc || recipe.isAppImage) return recipe;
  if (!distributionOf(recipe).usesKubeadmConfig) {
    const next = "set the flags in k0s's own configuration";
    throw badInput({ code: "NOT_FOR_K0S", message: "spec.api.oidc is not supported on k0s", next });
  }
  const settings = documentOf(recipe, "ClusterConfiguration");
  const rivals = providerFlagsIn(settings);
  if (rivals.length > 0) {
    const message = `spec.api.oidc cannot go with the API server's ${rivals.join(", ")}, which the Clusterfile or the image sets`;
    throw badInput({ code: "INVALID_OIDC", message, next: "keep one of the two" });
  }
  const [apiServer, flags] = [mapAt(settings, "apiServer"), oidcFlags(oidc)];
  const extraArgs = Array.isArray(apiServer.extraArgs)
    ? [...apiServer.extraArgs, ...Object.entries(flags).map(([name, value]) => ({ name, value }))]
    : { ...mapAt(apiServer, "extraArgs"), ...flags };
  const ClusterConfiguration = JSON.stringify({ ...settings, apiServer: { ...apiServer, extraArgs } });
  return { ...recipe, kubeadmDocuments: { ...recipe.kubeadmDocuments, ClusterConfiguration } };
}
