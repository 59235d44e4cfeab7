import { documentOf, part } from "../../../../lib/cluster/kubeadm-settings.js";
import { compareVersions, minorOf } from "../../../../lib/cluster/kubernetes-version.js";
import type { Recipe } from "../../../../lib/contracts/types.js";
import { factsOf, type SeenHost } from "../../observe/observed.js";
import type { Findings } from "../findings.js";

/**
 * From etcd's upgrade guides: the oldest release that each minor may start from, and the first Kubernetes minor whose
 * kubeadm picks it. From an early 3.5, for example, removed members can come back in 3.6.
 */
const STEPS: { minor: number; from: string; kubernetesMinor: number }[] = [
  { minor: 6, from: "3.5.32", kubernetesMinor: 34 },
  { minor: 7, from: "3.6.11", kubernetesMinor: 37 },
];

function etcdMinorOf(recipe: Recipe): number {
  const { imageTag } = part(part(documentOf(recipe, "ClusterConfiguration"), "etcd"), "local");
  if (imageTag) return minorOf(String(imageTag));
  return STEPS.findLast(({ kubernetesMinor }) => minorOf(recipe.kubernetesVersion) >= kubernetesMinor)?.minor ?? 0;
}

export function checkEtcd(recipe: Recipe, members: SeenHost[], findings: Findings): void {
  const wanted = etcdMinorOf(recipe);
  const running = members
    .map((host) => ({ host: host.address, version: factsOf(host)?.etcdVersion ?? "" }))
    .filter(({ version }) => /^v?3\.\d+\.\d/.test(version))
    .sort((a, b) => compareVersions(a.version, b.version));
  const [oldest] = running;
  // Once one member has moved, the only way out is for the others to follow.
  if (!oldest || running.some(({ version }) => minorOf(version) >= wanted)) return;
  const present = minorOf(oldest.version);
  const from = STEPS.find(({ minor }) => minor === present + 1)?.from;
  const needsPatch = from !== undefined && compareVersions(oldest.version, from) < 0;
  if (!needsPatch && wanted === present + 1) return;
  const [needed, tag] = needsPatch
    ? [`${from} or newer`, `${from}-0`]
    : [`3.${present + 1}`, `3.${present + 1}.PATCH-0`];
  findings.refuse({
    code: "ETCD_TOO_OLD",
    host: oldest.host,
    message: `its etcd is ${oldest.version}, and must be ${needed} on the way to the image's 3.${wanted}`,
    next: `first upgrade to an image of the cluster's present Kubernetes, made by \`slipway image create\` with \`--with etcd=${tag}\` or a later patch`,
  });
}
