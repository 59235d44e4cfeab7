import { required } from "../contracts/format-version.js";
import type { Recipe } from "../contracts/types.js";
import { digestOf } from "../digest/digest-of.js";

// Renewal brings these to a running cluster.
const CERTIFICATE_SETTINGS: string[] = ["certSANs", "certificateValidityPeriod"];

function withoutCertificateSettings(key: string, value: unknown): unknown {
  const isEmptied = key === "apiServer" && JSON.stringify(value) === "{}";
  return isEmptied || CERTIFICATE_SETTINGS.includes(key) ? undefined : value;
}

/**
 * What a cluster was installed with and cannot be given later, to notice edits. Clusters store these digests, so each
 * spells out its fields: a field that the recipe gains later must not make every cluster look changed.
 */
export function settingsDigests(recipe: Recipe): Record<string, string> {
  const { domain, port, username, password, external, insecure, ca } = required(recipe.registry, "the registry");
  const documents = Object.entries(recipe.kubeadmDocuments).map(([kind, json]) => [
    kind,
    JSON.parse(json, withoutCertificateSettings),
  ]);
  return {
    registry: digestOf([domain, port, username, password, external, insecure, ca]),
    kubeadm: digestOf(Object.fromEntries(documents)),
  };
}

/** Kept on each master, to tell a wrong Clusterfile while the API is down. */
export function replicaSettings(recipe: Recipe): string {
  return digestOf([recipe.imageDigest, settingsDigests(recipe).registry]);
}
