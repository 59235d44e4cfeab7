import type { ClusterState, HostFacts, Recipe } from "../contracts/types.js";

/** An env entry that names the host settings to leave alone, with commas between them. */
export const KEEP_HOST_SETTINGS = "KeepHostSettings";

/** What an image with the label slipway.io/host-changes=v1 does, and undoes. */
export const HOST_CHANGES: Record<string, string> = {
  networkmanager: "NetworkManager leaves the pods' links alone",
  swap: "swap is turned off",
};

/** Slipway's own steps deal with these, whatever the image. */
export const DEFENCES: readonly string[] = ["selinux", "firewalld", "ufw"];

export function keptHostSettings({ env }: Pick<Recipe, "env">): string[] {
  return (env[KEEP_HOST_SETTINGS] ?? "").split(",").filter(Boolean);
}

/**
 * The value of KeepHostSettings for the image's scripts. Those of older images turn firewalld and SELinux off unless
 * it names them. A stored plan that still counts on that lists them among its recipe's `hostChanges`.
 */
export function settingsKeptFromImage(recipe: Recipe): string {
  const defences = DEFENCES.filter((name) => !recipe.hostChanges.includes(name));
  return [...new Set([...keptHostSettings(recipe), ...defences])].join();
}

export function hostChangesOn(facts: HostFacts | undefined, { hostChanges }: Recipe): string[] {
  return hostChanges.filter((name) => (name === "swap" ? facts?.hasSwap : facts?.activeSettings.includes(name)));
}

export const enforcesSelinux = (facts: HostFacts | undefined): boolean =>
  facts?.activeSettings.includes("selinux") ?? false;

/** What is to become of enforcing SELinux on a host that joins. Undefined if nobody has said. */
export function selinuxSetting(recipe: Recipe, state: ClusterState | undefined): string | undefined {
  if (recipe.hostConfig?.selinux) return recipe.hostConfig.selinux;
  if (keptHostSettings(recipe).includes("selinux")) return "keep";
  // A cluster from before the setting existed made its hosts permissive, and its Clusterfile must go on working.
  return state && !state.asksAboutSelinux ? "permissive" : undefined;
}
