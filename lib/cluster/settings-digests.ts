import { required } from "../contracts/format-version.js";
import type { Recipe } from "../contracts/types.js";
import { digestOf } from "../digest/digest-of.js";
import { cgroupDriverOf } from "./cgroup-driver.js";

/**
 * What a cluster was installed with and cannot be given later, to notice edits. Clusters store these, so each
 * spells out its fields: a field that the recipe gains later must not make every cluster look changed.
 */
export function settingsDigests(recipe: Recipe): Record<string, string> {
  const { domain, port, username, password, external, insecure, ca } = required(recipe.registry, "the registry");
  return {
    registry: digestOf([domain, port, username, password, external, insecure, ca]),
    containerRuntime: recipe.containerRuntime,
    clusterRuntime: recipe.clusterRuntime,
    CgroupDriver: cgroupDriverOf(recipe.env),
  };
}

/** Kept on each master, to tell a wrong Clusterfile while the API is down. */
export function replicaSettings(recipe: Recipe): string {
  return digestOf([recipe.imageDigest, settingsDigests(recipe).registry]);
}
