import { distributionOf } from "../../../lib/cluster/distribution.js";
import { type Document, documentOf } from "../../../lib/cluster/kubeadm-settings.js";
import { profileIn, profileNamed, profileOf, type SecurityProfile } from "../../../lib/cluster/security-profile.js";
import type { ClusterState, Recipe } from "../../../lib/contracts/types.js";
import { problem } from "../../../lib/errors.js";
import type { DesiredCluster } from "./desired-cluster.js";
import { factsOf, liveSettingsOf, type Observed } from "./observed.js";
import { withProfile } from "./recipe/with-profile.js";

// A recipe is resolved before any host is seen, so it has the profile of a new cluster. What the cluster remembers
// then takes its place.

interface Memory {
  profile: SecurityProfile;
  settings: Document;
  /** What the plan does in place of a rollout, if it cannot change the profile. */
  fixedBy?: string;
}

const memoryIn = (settings: Document): Memory => ({ profile: profileIn(settings), settings });

/** Returns undefined for a cluster that does not exist yet. */
function memoryOf(
  { spec, recordedId }: DesiredCluster,
  recipe: Recipe,
  { live, hosts }: Observed,
  restored: ClusterState | undefined,
): Memory | undefined {
  if (restored) return { ...memoryIn(documentOf(restored, "ClusterConfiguration")), fixedBy: "a restore" };
  if (live?.state) return memoryIn(documentOf(live.state, "ClusterConfiguration"));
  if (live) return { ...memoryIn(liveSettingsOf(live)), fixedBy: "an adoption or an interrupted install" };
  const members = [...hosts.values()]
    .flatMap((host) => factsOf(host) ?? [])
    .filter(({ joined, owner }) => joined && owner?.cluster === spec.name);
  const onMasters = members.flatMap(({ securityProfile }) => profileNamed(securityProfile) ?? []);
  // In the middle of a rollout the masters differ, and the stricter one counts.
  const profile = (["restricted", "hardened", "none"] as const).find((each) => onMasters.includes(each));
  if (recordedId && !profile) return memoryIn(documentOf(recipe, "ClusterConfiguration"));
  return members.length > 0 ? { profile: profile ?? "none", settings: {} } : undefined;
}

/**
 * Gives the recipe the profile that the Clusterfile names, or else the one that the cluster has. `restored` is the state
 * in a backup that is to replace the cluster.
 */
export function settleProfile(
  desired: DesiredCluster,
  observed: Observed,
  restored?: ClusterState,
): Pick<DesiredCluster, "recipe" | "warnings"> {
  const { recipe, spec, warnings } = desired;
  const hasProfiles = recipe && !recipe.isAppImage && distributionOf(recipe).usesKubeadmConfig;
  const memory = hasProfiles && memoryOf(desired, recipe, observed, restored);
  if (!recipe || !memory) return { recipe, warnings };
  const asked = profileNamed(spec.security?.profile) ?? memory.profile;
  const settled = withProfile(recipe, memory.fixedBy ? memory.profile : asked, memory.settings);
  const code = "PROFILE_NOT_APPLIED";
  const others = warnings.filter((each) => each.code !== code);
  if (profileOf(settled) === asked) return { recipe: settled, warnings: others };
  const message = `the security profile stays ${memory.profile}, since ${memory.fixedBy} keeps kubeadm's settings`;
  const next = `afterwards, run \`slipway apply -f FILE\` to make it ${asked}`;
  return { recipe: settled, warnings: [...others, problem({ code, message, next })] };
}
