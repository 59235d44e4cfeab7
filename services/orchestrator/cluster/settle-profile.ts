import { distributionOf } from "../../../lib/cluster/distribution.js";
import { encryptionFlagIn } from "../../../lib/cluster/encryption-at-rest.js";
import { profileOfFiles } from "../../../lib/cluster/hardening.js";
import { type Document, documentOf } from "../../../lib/cluster/kubeadm-settings.js";
import { KEY_FILE } from "../../../lib/cluster/master-keys.js";
import { profileIn, profileNamed, profileOf, type SecurityProfile } from "../../../lib/cluster/security-profile.js";
import type { ClusterState, Recipe } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";
import type { DesiredCluster } from "./desired-cluster.js";
import { factsOf, liveSettingsOf, type Observed } from "./observed.js";
import { withEncryptionFlag } from "./recipe/encryption-settings.js";
import { withProfile } from "./recipe/with-profile.js";

// A recipe is resolved before any host is seen, so it has the profile of a new cluster. What the cluster remembers
// then takes its place.

interface Memory {
  profile: SecurityProfile;
  settings: Document;
  /** The settings have not been saved as the cluster's state, so no rollout can start from them. */
  isFixed?: boolean;
}

const memoryIn = (settings: Document): Memory => ({ profile: profileIn(settings), settings });

/** Returns undefined for a cluster that does not exist yet. */
function memoryOf({ spec, recordedId }: DesiredCluster, recipe: Recipe, { live, hosts }: Observed): Memory | undefined {
  const flag = encryptionFlagIn(liveSettingsOf(live));
  if (live?.state) return memoryIn(withEncryptionFlag(documentOf(live.state, "ClusterConfiguration"), flag));
  // The cluster is being adopted, or its install was interrupted.
  if (live) return { ...memoryIn(liveSettingsOf(live)), isFixed: true };
  const members = [...hosts.values()]
    .flatMap((host) => factsOf(host) ?? [])
    .filter(({ joined, owner }) => joined && owner?.cluster === spec.name);
  const onMasters = members.flatMap(({ securityProfile }) => profileNamed(securityProfile) ?? []);
  // In the middle of a rollout the masters differ, and the stricter one counts.
  const profile = (["restricted", "hardened", "none"] as const).find((each) => onMasters.includes(each));
  if (recordedId && !profile) return memoryIn(documentOf(recipe, "ClusterConfiguration"));
  const usesKeys = members.some(({ keys }) => keys?.names.length && !keys.isUnused);
  const settings = withEncryptionFlag({}, usesKeys ? KEY_FILE : "");
  const files = members.flatMap(({ health }) => health?.hardeningFiles ?? []);
  return members.length > 0 ? { profile: profile ?? profileOfFiles(files), settings } : undefined;
}

/**
 * Gives the recipe the profile that the Clusterfile names, or else the one that the cluster has. `restored` is the state
 * in a backup that is to replace the cluster.
 */
export function settleProfile(
  desired: DesiredCluster,
  observed: Observed,
  { restored, mayRollOut }: { restored?: ClusterState | undefined; mayRollOut: boolean },
): Pick<DesiredCluster, "recipe" | "warnings"> {
  const { recipe, spec, warnings } = desired;
  const hasProfiles = recipe && !recipe.isAppImage && distributionOf(recipe).usesKubeadmConfig;
  if (!hasProfiles) return { recipe, warnings };
  const present = memoryOf(desired, recipe, observed);
  const memory = restored ? { ...memoryIn(documentOf(restored, "ClusterConfiguration")), isFixed: true } : present;
  if (!memory) return { recipe, warnings };
  const asked = profileNamed(spec.security?.profile) ?? (present ?? memory).profile;
  const settled = withProfile(recipe, mayRollOut && !memory.isFixed ? asked : memory.profile, memory.settings);
  const code = "PROFILE_NOT_APPLIED";
  const others = warnings.filter((each) => each.code !== code);
  if (profileOf(settled) === asked) return { recipe: settled, warnings: others };
  const source = restored ? "the backup's" : "the cluster's own";
  const message = `the security profile will be ${memory.profile}, and not ${asked}, since this plan uses ${source} settings`;
  const next = `afterwards, run \`slipway apply -f FILE\` with spec.security.profile set to ${asked}`;
  return { recipe: settled, warnings: [...others, problem({ code, message, next })] };
}
