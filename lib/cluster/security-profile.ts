import type { Recipe } from "../contracts/types.js";
import { type Document, documentOf, isDocument, mapAt } from "./kubeadm-settings.js";

export const SECURITY_PROFILES = ["none", "hardened", "restricted"] as const;

export type SecurityProfile = (typeof SECURITY_PROFILES)[number];

/** The folder on masters for the files that a profile gives the API server, which mounts it read-only. */
export const SECURITY_FOLDER = "/etc/kubernetes/slipway";

/**
 * A cluster remembers its profile by the name of the API server's volume for that folder. The name is thus wherever
 * kubeadm's settings are (the cluster's state, kubeadm-config, backups, each master's manifest), and changes with them.
 */
export const volumeNameOf = (profile: SecurityProfile): string => `slipway-${profile}`;

export const profileNamed = (name: string | undefined): SecurityProfile | undefined =>
  SECURITY_PROFILES.find((profile) => profile === name);

export function volumesOf(component: Document): Document[] {
  return [component.extraVolumes].flat().filter(isDocument);
}

/** Reads the profile from a ClusterConfiguration of either API version. */
export function profileIn(configuration: Document): SecurityProfile {
  const names = volumesOf(mapAt(configuration, "apiServer")).map(({ name }) => name);
  return SECURITY_PROFILES.findLast((profile) => names.includes(volumeNameOf(profile))) ?? "none";
}

/** The profile that a recipe asks for, or that a cluster's state says was last applied. */
export const profileOf = (source: Pick<Recipe, "kubeadmDocuments">): SecurityProfile =>
  profileIn(documentOf(source, "ClusterConfiguration"));

/** Both `hardened` and `restricted` count. */
export const isHardened = (source: Pick<Recipe, "kubeadmDocuments">): boolean => profileOf(source) !== "none";
