import type { Recipe } from "../contracts/types.js";

/** The first minor version whose kubeadm reads v1beta3, the oldest format that Slipway writes. */
export const OLDEST_MINOR = 22;
export const FIRST_V1BETA4_MINOR = 31;

export const minorOf = (version: string): number => Number(version.split(".")[1]);

/** Only from v1beta4 on does kubeadm's configuration say how long certificates last. */
export function readsV1beta4({ kubernetesVersion }: Recipe): boolean {
  return minorOf(kubernetesVersion) >= FIRST_V1BETA4_MINOR;
}

const patchOf = (version: string): number => Number.parseInt(version.split(".")[2] ?? "", 10);

/** Returns a negative number if `a` is older. A vendor's suffix is ignored, since kubelets spell it their own way. */
export const compareVersions = (a: string, b: string): number => minorOf(a) - minorOf(b) || patchOf(a) - patchOf(b);

/** From 1.29, kubeadm adds a master to etcd as a learner, which does not count towards the quorum. */
export function joinsEtcdAsLearner({ kubernetesVersion }: Recipe): boolean {
  return minorOf(kubernetesVersion) >= 29;
}
