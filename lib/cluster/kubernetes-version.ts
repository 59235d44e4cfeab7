import type { Recipe } from "../contracts/types.js";

export const FIRST_V1BETA4_MINOR = 31;

export const minorOf = (version: string): number => Number(version.split(".")[1]);

/** Only from that version of its configuration on can kubeadm be told how long certificates last. */
export function readsV1beta4({ kubernetesVersion }: Recipe): boolean {
  return minorOf(kubernetesVersion) >= FIRST_V1BETA4_MINOR;
}
