import {
  controlPlaneDigest,
  kubeletDigest,
  sharedSettingsDigest,
  withoutCertificateSettings,
} from "../../../../lib/cluster/digests.js";
import { type Document, documentOf, isDocument, mapAt } from "../../../../lib/cluster/kubeadm-settings.js";
import { compareVersions } from "../../../../lib/cluster/kubernetes-version.js";
import { isMaster, isSpare } from "../../../../lib/cluster/node-settings.js";
import type { ClusterState, Node, Recipe } from "../../../../lib/contracts/types.js";
import { digestOf } from "../../../../lib/digest.js";
import type { DesiredCluster } from "../../cluster/desired-cluster.js";
import { addressesOf, type Observed } from "../../cluster/observed.js";

/** A spare host is released, not upgraded. */
export const isUpgradable = (node: Node | undefined): boolean => Boolean(node?.record && !isSpare(node.record));

export function needsKubeletTurn(recipe: Recipe, { record, inKubeletTurn, kubeletVersion }: Node): boolean {
  const hasOtherSettings = record?.kubelet !== kubeletDigest(recipe, record ?? { roles: [] });
  return inKubeletTurn || hasOtherSettings || compareVersions(kubeletVersion, recipe.kubernetesVersion) !== 0;
}

export function needsControlPlaneTurn(recipe: Recipe, { record, inTurn, inKubeletTurn }: Node): boolean {
  if (!record || !isMaster(record)) return false;
  return (inTurn && !inKubeletTurn) || record.controlPlane !== controlPlaneDigest(recipe, record);
}

const changesSettings = (recipe: Recipe, state: ClusterState): boolean =>
  sharedSettingsDigest(recipe) !== sharedSettingsDigest(state);

/** Decides from the API alone, since the answer determines which hosts to log in to. */
export function isRolloutDue({ recipe, exact, listed }: DesiredCluster, { live }: Observed): boolean {
  if (!recipe || !live?.state) return false;
  const { state, nodes } = live;
  if (state.upgrade || state.imageDigest !== recipe.imageDigest || changesSettings(recipe, state)) return true;
  const staying = new Set(addressesOf(listed));
  return nodes
    .filter((node) => isUpgradable(node) && (!exact || staying.has(node.address)))
    .some((node) => needsKubeletTurn(recipe, node) || needsControlPlaneTurn(recipe, node));
}

function changedPaths(earlier: Document, wanted: Document): string[] {
  return Object.keys({ ...earlier, ...wanted }).flatMap((key) => {
    if (digestOf([earlier[key]]) === digestOf([wanted[key]])) return [];
    const isMap = isDocument(wanted[key] ?? earlier[key]);
    return isMap ? changedPaths(mapAt(earlier, key), mapAt(wanted, key)).map((path) => `${key}.${path}`) : key;
  });
}

/** Lists only the names of the changed settings, since a value may be a secret. */
export function describeSettings(recipe: Recipe, state: ClusterState): string[] {
  return ["ClusterConfiguration", "KubeletConfiguration", "KubeProxyConfiguration"].flatMap((kind) => {
    const [earlier = {}, wanted = {}] = [state, recipe].map((source) =>
      withoutCertificateSettings(documentOf(source, kind)),
    );
    const paths = changedPaths(earlier, wanted).filter((path) => path !== "kubernetesVersion");
    return paths.length > 0 ? `${kind}: ${paths.join(", ")}` : [];
  });
}
