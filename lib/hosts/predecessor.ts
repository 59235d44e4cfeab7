import { API_NAME } from "../cluster/endpoints.js";
import type { Predecessor } from "../contracts/types.js";
import { renderScript, type ScriptVariables } from "./render-script.js";

export const FIND_PREDECESSOR = "lib/hosts/predecessor/find-predecessor.sh";
export const REMOVE_HOSTS_LINES = "lib/hosts/predecessor/remove-hosts-lines.sh";

/** These scripts need the variable `api_name`. */
export const READ_PREDECESSOR: string[] = [
  "lib/hosts/scripts/containerd.sh",
  FIND_PREDECESSOR,
  "lib/hosts/predecessor/read-predecessor.sh",
];

export const renderRetirement = (script: string, variables: ScriptVariables = {}): string =>
  renderScript([FIND_PREDECESSOR, REMOVE_HOSTS_LINES, `lib/hosts/predecessor/${script}`], {
    api_name: API_NAME,
    ...variables,
  });

/** Returns undefined for a host that Slipway joined itself, or that is no node. */
export function parsePredecessor(all: (name: string) => string[]): Predecessor | undefined {
  const one = (name: string): string => all(name)[0] ?? "";
  if (all("predecessor").length === 0) return undefined;
  return {
    tool: one("predecessor"),
    balancers: all("balancer"),
    balancerClients: all("balancer-client"),
    hasHostsLines: one("foreign-api-name") !== "",
    registryFolder: one("old-registry-folder"),
    registryName: one("old-registry-name"),
    registryHasLogin: one("old-registry-login") !== "",
    hasUnfitContainerd: one("unfit-containerd") !== "",
  };
}
