import type { Recipe } from "../contracts/types.js";

export const FIRST_V1BETA4_MINOR = 31;

/** Only from that version of its configuration on can kubeadm be told how long certificates last. */
export function readsV1beta4({ kubernetesVersion }: Recipe): boolean {
  return Number(kubernetesVersion.split(".")[1]) >= FIRST_V1BETA4_MINOR;
}
