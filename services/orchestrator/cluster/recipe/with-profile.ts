import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { flagsOf, type KubeletSources } from "../../../../lib/cluster/hardening.js";
import { type Document, documentOf, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import { minorOf } from "../../../../lib/cluster/kubernetes-version.js";
import {
  profileNamed,
  SECURITY_FOLDER,
  type SecurityProfile,
  volumeNameOf,
  volumesOf,
} from "../../../../lib/cluster/security-profile.js";
import type { ClusterSpec, Recipe } from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import { badInput } from "../../../../lib/errors.js";
import { auditSettings, hardenedSettings, restrictedSettings } from "./benchmark-settings.js";
import { encryptionSettings } from "./encryption-settings.js";
import { sortedRecord } from "./sorted.js";

type Flags = Record<string, string>;

/** What a part of a profile may depend on. */
export interface ProfileTerms {
  /** Each part is also asked under `none`, since a cluster that leaves a profile may have to keep a setting. */
  profile: SecurityProfile;
  minor: number;
  /** The image's and the Clusterfile's own settings. */
  given: KubeletSources;
  /** The ClusterConfiguration that the cluster has now. Empty for a new cluster, and for one that cannot be read. */
  running: Document;
}

/** Settings that a profile adds wherever the image and the Clusterfile have none of that name. */
export interface ProfileSettings {
  apiServer?: Flags;
  controllerManager?: Flags;
  scheduler?: Flags;
  /** The API server's extraVolumes. One is left out if another has its name or its mountPath. */
  volumes?: Document[];
  /** Top-level fields of the KubeletConfiguration. */
  kubelet?: Document;
}

function profileVolume({ profile }: ProfileTerms): ProfileSettings {
  const volume = { hostPath: SECURITY_FOLDER, mountPath: SECURITY_FOLDER, pathType: "DirectoryOrCreate" };
  return profile === "none" ? {} : { volumes: [{ ...volume, name: volumeNameOf(profile), readOnly: true }] };
}

const PARTS: ((terms: ProfileTerms) => ProfileSettings)[] = [
  profileVolume,
  encryptionSettings,
  auditSettings,
  hardenedSettings,
  restrictedSettings,
];

export const flagNamesOf = (component: Document): string[] => Object.keys(flagsOf(component));

/** The gates share one flag, so there each gate that the owner names wins, and not the whole flag. */
function withOwnGates(gates: string, own: string): string {
  const nameOf = (gate: string): string => gate.replace(/=.*/, "").trim();
  const owned = own.split(",").filter(Boolean);
  return [...owned, ...gates.split(",").filter((gate) => !owned.map(nameOf).includes(nameOf(gate)))].join();
}

function withFlags(component: Document, flags: Flags = {}): Document {
  const own = flagsOf(component);
  const added = Object.entries(flags).flatMap(([name, value]): [string, string][] => {
    if (name === "feature-gates") return [[name, withOwnGates(value, own[name] ?? "")]];
    return Object.hasOwn(own, name) ? [] : [[name, value]];
  });
  if (added.length === 0) return component;
  // The arguments are a list if one of them is repeated.
  const extraArgs = Array.isArray(component.extraArgs)
    ? [...component.extraArgs, ...added.map(([name, value]) => ({ name, value }))]
    : sortedRecord([...new Map([...Object.entries(mapAt(component, "extraArgs")), ...added])]);
  return { ...component, extraArgs };
}

function withVolumes(component: Document, volumes: Document[] = []): Document {
  const own = volumesOf(component);
  const added = volumes.filter((volume) =>
    own.every(({ name, mountPath }) => name !== volume.name && mountPath !== volume.mountPath),
  );
  return added.length > 0 ? { ...component, extraVolumes: [...own, ...added] } : component;
}

/** Changes the map under a key, and adds no empty one. */
function within(document: Document, key: string, change: (map: Document) => Document): Document {
  const map = mapAt(document, key);
  const changed = change(map);
  return changed === map ? document : { ...document, [key]: changed };
}

function withSettings(kubeadmDocuments: Record<string, string>, settings: ProfileSettings): Record<string, string> {
  const given = documentOf({ kubeadmDocuments }, "ClusterConfiguration");
  let cluster = within(given, "apiServer", (server) => withVolumes(server, settings.volumes));
  for (const name of ["apiServer", "controllerManager", "scheduler"] as const)
    cluster = within(cluster, name, (component) => withFlags(component, settings[name]));
  const kubelet = { ...settings.kubelet, ...documentOf({ kubeadmDocuments }, "KubeletConfiguration") };
  return sortedRecord(
    Object.entries({
      ...kubeadmDocuments,
      ...(cluster !== given && { ClusterConfiguration: JSON.stringify(cluster) }),
      ...(settings.kubelet && { KubeletConfiguration: JSON.stringify(kubelet) }),
    }),
  );
}

/**
 * Returns the recipe with this profile's settings in place of any other's. A recipe that has them already is returned
 * as it is, and one to which no profile adds anything is the same as before there were profiles.
 */
export function withProfile(recipe: Recipe, profile: SecurityProfile, running: Document = {}): Recipe {
  const hasAdditions = Object.keys(recipe.givenKubeadmDocuments).length > 0;
  const given = hasAdditions ? recipe.givenKubeadmDocuments : recipe.kubeadmDocuments;
  const terms = {
    profile,
    minor: minorOf(recipe.kubernetesVersion),
    given: { ...recipe, kubeadmDocuments: given },
    running,
  };
  const kubeadmDocuments = PARTS.map((part) => part(terms)).reduce(withSettings, given);
  if (digestOf(kubeadmDocuments) === digestOf(recipe.kubeadmDocuments)) return recipe;
  return {
    ...recipe,
    kubeadmDocuments,
    givenKubeadmDocuments: digestOf(kubeadmDocuments) === digestOf(given) ? {} : given,
  };
}

/** Gives a recipe the profile of a new cluster. For one that exists, `settleProfile` has the last word. */
export function withFirstProfile({ security }: ClusterSpec, recipe: Recipe): Recipe {
  const asked = profileNamed(security?.profile);
  if (recipe.isAppImage) return recipe;
  // Slipway's images are known by their optional scripts. Other images may have settings that a profile would upset.
  const usual = recipe.hasOptionalScripts ? "hardened" : "none";
  if (distributionOf(recipe).usesKubeadmConfig) return withProfile(recipe, asked ?? usual);
  if (!asked || asked === "none") return recipe;
  throw badInput({ code: "NOT_FOR_K0S", message: "spec.security.profile is not supported on k0s", next: "remove it" });
}
