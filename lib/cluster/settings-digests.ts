import { required } from "../contracts/format-version.js";
import type { Recipe } from "../contracts/types.js";
import { digestOf, sha256 } from "../digest/digest-of.js";

/**
 * What a cluster was installed with, to notice later edits. Clusters store these digests, so each spells out its
 * fields: a field that the recipe gains later must not make every cluster look changed.
 */
export function settingsDigests(recipe: Recipe): Record<string, string> {
  const registry = required(recipe.registry, "the recipe's registry");
  const { domain, port, username, password, external, ha, insecure } = registry;
  const certificate = [registry.certificateNames, registry.certificateAddresses];
  return {
    registry: digestOf([domain, port, username, password, external, ha, insecure, certificate]),
    env: digestOf(recipe.env),
    Config: digestOf(recipe.files.map(({ path, content }) => [path, sha256(content)])),
    kubeadm: digestOf(recipe.kubeadmDocuments),
    apps: digestOf(recipe.apps.map(({ name }) => name)),
  };
}
