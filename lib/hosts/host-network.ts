import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { distributionOf } from "../cluster/distribution.js";
import { API_NAME } from "../cluster/endpoints.js";
import { parseRanges } from "../cluster/ranges.js";
import type { HostNetwork, Recipe } from "../contracts/types.js";
import { digestOf } from "../digest.js";
import { renderScript, scriptSource } from "./render-script.js";

const script = (name: string): string => `lib/hosts/network/${name}.sh`;

/** The file that kubelet.sh writes on each node. */
export const POD_RESOLVER = "/run/slipway-network/resolv.conf";

/** These scripts must come before facts.sh, which exits early. */
export const READ_HOST_NETWORK: string[] = [script("kubelet"), script("read")];

/** What a plan tells the step that sets up each host's network. */
export interface NetworkSettings {
  /** The entries to add to no_proxy. */
  exemptions: string[];
  /** The name servers of all hosts, for the hosts that have none. */
  nameServers: string[];
  /** The hosts whose containerd has to restart, to stop calling the registry through a proxy. */
  containerdRestarts: string[];
  kubeletRestarts: string[];
}

/** A pod of a single-stack cluster cannot call the other family. */
export function serversToBorrow(address: string, nameServers: string[]): string[] {
  return nameServers.filter((server) => server.includes(":") === address.includes(":"));
}

/** The refresh script stays on the host, and runs without Slipway. */
function renderRefreshScript(): string {
  const header = "set -euo pipefail\nexport PATH=/sbin:/bin:/usr/sbin:/usr/bin\nstate=/var/lib/slipway\n";
  const files = [
    "lib/hosts/scripts/http-proxy.sh",
    "lib/hosts/scripts/hosts-file.sh",
    script("kubelet"),
    script("refresh"),
  ];
  return [header, ...files.map(scriptSource)].join("\n");
}

export function hostNetworkVersion(): string {
  return digestOf([renderRefreshScript(), scriptSource(script("ensure"))]).slice(0, 16);
}

/** The image's script has yet to choose the name of containerd's unit, so both get the drop-in. */
function nodeUnits(recipe: Recipe): string[] {
  const runtime = recipe.containerRuntime === "docker" ? ["docker"] : ["containerd", "slipway-containerd"];
  return [...runtime, ...distributionOf(recipe).nodeUnits];
}

export function renderEnsureHostNetwork(
  recipe: Recipe,
  { address, nodeName }: { address: string; nodeName: string },
  { exemptions, nameServers, containerdRestarts, kubeletRestarts }: NetworkSettings,
): string {
  return renderScript([script("kubelet"), script("ensure")], {
    address,
    node_name: nodeName,
    alias_lines: recipe.hostAliases.map((alias) => [alias.address, ...alias.names].join(" ")),
    exemptions: [...new Set([...exemptions, address])].join(),
    name_servers: serversToBorrow(address, nameServers).join("\n"),
    restarts_containerd: containerdRestarts.includes(address),
    restarts_kubelet: kubeletRestarts.includes(address),
    node_units: nodeUnits(recipe),
    refresh_script: renderRefreshScript(),
    version: hostNetworkVersion(),
  });
}

export const renderRemoveHostNetwork = (): string => renderScript([script("kubelet"), script("remove")]);

/** `all` returns the values that read.sh has printed under a name. */
export function parseHostNetwork(all: (name: string) => string[]): HostNetwork {
  const one = (name: string): string => all(`net-${name}`)[0] ?? "";
  const addresses = all("net-joined-address").flatMap((text) => (ipaddr.isValid(text) ? [ipaddr.parse(text)] : []));
  return {
    nameServers: all("net-name-server"),
    hasLoginProxy: one("login-proxy") !== "",
    containerdExemptions: all("net-containerd-exemptions")[0],
    kubeletExemptions: all("net-kubelet-exemptions")[0],
    version: one("version"),
    exemptions: one("exemptions").split(",").filter(Boolean),
    borrowedNameServers: all("net-borrowed"),
    pinnedName: one("pinned-name").toLowerCase(),
    joinedAddress: addresses.find((address) => address.range() !== "unspecified")?.toString() ?? "",
    apiEndpoint: one("api-server").replace(/^https:\/\/|\/$/g, ""),
    link: one("link"),
    kubeletName: one("kubelet-name").toLowerCase(),
    resolver: one("resolver"),
    resolverFile: one("resolver-file"),
    runsCoredns: one("runs-coredns") !== "",
    formerUpstreams: [...new Set(all("net-former-upstream"))],
  };
}

/**
 * Returns the names that only the host itself can resolve. An external registry may be behind the proxy, so it is left
 * out.
 */
export function ownNames({ registry, hostAliases }: Recipe): string[] {
  return [
    ...["localhost", "127.0.0.1", "::1", API_NAME],
    ...(registry && !registry.external ? [registry.domain] : []),
    ...hostAliases.flatMap(({ names }) => names),
  ];
}

/** Whether a Go program with this no_proxy calls the host directly. An entry with a port counts for every port. */
export function isExempt(noProxy: string, host: string): boolean {
  const covers = (entry: string): boolean => {
    if (entry === "*") return true;
    if (entry.includes("/")) return isIP(host) !== 0 && (parseRanges(entry)?.[0]?.contains(host) ?? false);
    const name = isIP(entry) ? entry : entry.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
    if (isIP(host)) return name === host;
    const domain = name.replace(/^\*\./, ".");
    return domain.startsWith(".") ? host.endsWith(domain) : domain !== "" && `.${host}`.endsWith(`.${domain}`);
  };
  return noProxy.split(",").some((entry) => covers(entry.trim().toLowerCase()));
}
