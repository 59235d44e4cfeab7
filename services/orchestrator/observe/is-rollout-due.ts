import { controlPlaneDigest, kubeletDigest, sharedSettingsDigest } from "../../../lib/cluster/digests.js";
import { compareVersions } from "../../../lib/cluster/kubernetes-version.js";
import { isMaster, isSpare } from "../../../lib/cluster/node-settings.js";
import type { ClusterState, Node, Recipe } from "../../../lib/contracts/types.js";
import type { Intent, Workflow } from "../intent/intent.js";
import type { Observed } from "./observed.js";

const ROLLS_OUT: Workflow[] = ["apply", "upgrade", "rollback"];

/** A spare host is given back, not upgraded. */
export const isUpgradable = (node: Node | undefined): boolean => Boolean(node?.record && !isSpare(node.record));

export function needsKubeletTurn(recipe: Recipe, { record, inKubeletTurn, kubeletVersion }: Node): boolean {
  return (
    inKubeletTurn ||
    record?.kubelet !== kubeletDigest(recipe, record ?? { roles: [] }) ||
    compareVersions(kubeletVersion, recipe.kubernetesVersion) !== 0
  );
}

export function needsControlPlaneTurn(recipe: Recipe, { record, inTurn, inKubeletTurn }: Node): boolean {
  return (
    record !== undefined &&
    isMaster(record) &&
    ((inTurn && !inKubeletTurn) || record.controlPlane !== controlPlaneDigest(recipe, record))
  );
}

export const changesSettings = (recipe: Recipe, state: ClusterState): boolean =>
  sharedSettingsDigest(recipe) !== sharedSettingsDigest(state);

/** By the cluster's API alone, so that it can decide which hosts to look at. */
export function isRolloutDue({ workflow, recipe, exact, listed }: Intent, { live }: Observed): boolean {
  if (!recipe || !live?.state || !ROLLS_OUT.includes(workflow)) return false;
  const { state, nodes } = live;
  if (state.upgrade || state.imageDigest !== recipe.imageDigest || changesSettings(recipe, state)) return true;
  const staying = new Set(listed.map(({ address }) => address));
  return nodes.some(
    (node) =>
      isUpgradable(node) &&
      (!exact || staying.has(node.address)) &&
      (needsKubeletTurn(recipe, node) || needsControlPlaneTurn(recipe, node)),
  );
}
