import type { HostFacts, Recipe } from "../contracts/types.js";

/** An env entry: the settings below that are to be left alone, with commas between them. */
export const KEEP_HOST_SETTINGS = "KeepHostSettings";

/** What an image with the label slipway.io/host-changes=v1 does, and undoes. */
export const HOST_CHANGES: Record<string, string> = {
  selinux: "SELinux becomes permissive",
  firewalld: "firewalld is turned off",
  networkmanager: "NetworkManager leaves the pods' links alone",
  swap: "swap is turned off",
};

export function hostChangesOn(facts: HostFacts | undefined, { hostChanges }: Recipe): string[] {
  return hostChanges.filter((name) => (name === "swap" ? facts?.hasSwap : facts?.activeSettings.includes(name)));
}
