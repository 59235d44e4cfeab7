// The virtual IP is held by keepalived, which runs on every master and speaks VRRP with the others.
import { API_SERVER_PORT } from "../cluster/endpoints.js";
import type { Recipe, VirtualIpState } from "../contracts/types.js";
import { digestOf, sha256 } from "../digest.js";
import { quote } from "../shell.js";
import { renderCode, renderScript, scriptSource } from "./render-script.js";

const script = (name: string): string => `lib/hosts/virtual-ip/${name}.sh`;

/** Where an image has keepalived, relative to its rootfs. */
export const KEEPALIVED = "libexec/virtual-ip/keepalived";

/** The number of the IP protocol. */
export const VRRP = 112;

export const READ_VIRTUAL_IP: string = script("read-virtual-ip");
export const REMOVE_VIRTUAL_IP: string[] = [READ_VIRTUAL_IP, script("stop-keepalived"), script("remove-virtual-ip")];

/** What a plan tells the step that sets up keepalived. */
export interface VirtualIpGroup {
  /** Empty if the host is to have no virtual IP. */
  address: string;
  /** The masters that may hold it. */
  masters: string[];
}

const PRIORITIES = { highest: 250, spread: 200 } as const;

/** Each master gets a priority of its own, so that no two of them take a free address at the same moment. */
function priorityOf(master: string, masters: string[]): number {
  return PRIORITIES.highest - Math.floor((PRIORITIES.spread * masters.toSorted().indexOf(master)) / masters.length);
}

/** VRRP has the ids 1 to 255. This one only has to differ from those of the owner's keepalived on the same hosts. */
const routerIdOf = (address: string): number => 1 + (Number.parseInt(sha256(address).slice(0, 8), 16) % 255);

/**
 * Advertisements go to each master by its address and are accepted only from those, so other clusters and routers on
 * the network never see them. A TTL of 255 shows that one has crossed no router.
 */
export function renderKeepalivedConfig({ address, masters }: VirtualIpGroup, own: string): string {
  const others = masters.filter((master) => master !== own).sort();
  // Without a peer, keepalived would fall back to multicast. What an only master sends to the address stays on the host.
  const peers = others.length > 0 ? others : [address];
  // A host never chooses an address with a full-length prefix as a source, nor a deprecated one of IPv6.
  const prefix = address.includes(":") ? "128 preferred_lft 0" : "32";
  return `global_defs {
  script_user root
  enable_script_security
  vrrp_version 3
  vrrp_priority -20
  max_auto_priority -1
  vrrp_garp_master_refresh 60
}

vrrp_script api_server {
  script "$BASH /var/lib/slipway/virtual-ip/run.sh check"
  interval 1
  timeout 7
  fall 2
  rise 1
  init_fail
}

vrrp_instance api {
  state BACKUP
  nopreempt
  interface $LINK
  virtual_router_id ${routerIdOf(address)}
  priority ${priorityOf(own, masters)}
  advert_int 0.5
  unicast_src_ip ${own}
  unicast_ttl 255
  track_src_ip
  unicast_peer {
${peers.map((peer) => `    ${peer} min_ttl 255`).join("\n")}
  }
  virtual_ipaddress {
    ${address}/${prefix}
  }
  track_script {
    api_server
  }
}
`;
}

/** keepalived runs this script every second, so it goes without the prelude. */
function renderRunScript(variables: Record<string, string>): string {
  const assignments = Object.entries(variables).map(([name, value]) => `${name}=${quote(value)}`);
  const header = ["set -uo pipefail", "export PATH=/sbin:/bin:/usr/sbin:/usr/bin:/usr/local/bin"];
  return [...header, ...assignments, scriptSource(script("run-keepalived"))].join("\n");
}

function filesOf({ rootfs, nodeFiles }: Recipe, group: VirtualIpGroup, own: string): Record<string, string> {
  const variables = { virtual_ip: group.address, own_address: own, program: `${rootfs}/${KEEPALIVED}` };
  const runScript = renderRunScript({ ...variables, port: String(API_SERVER_PORT) });
  return {
    ...variables,
    run_script: runScript,
    config: renderKeepalivedConfig(group, own),
    // An image with other files for nodes may have another keepalived.
    process_digest: digestOf([runScript, nodeFiles]).slice(0, 16),
  };
}

/** Masters store this digest, so that a plan can tell whose keepalived is out of date. */
export const virtualIpDigest = (recipe: Recipe, group: VirtualIpGroup, own: string): string =>
  digestOf(filesOf(recipe, group, own)).slice(0, 16);

export function renderEnsureVirtualIp(recipe: Recipe, group: VirtualIpGroup, own: string): string {
  return renderScript([READ_VIRTUAL_IP, script("stop-keepalived"), script("ensure-virtual-ip")], {
    ...filesOf(recipe, group, own),
    has_peers: group.masters.length > 1,
    digest: virtualIpDigest(recipe, group, own),
  });
}

export const renderHandOverVirtualIp = (): string =>
  renderScript([READ_VIRTUAL_IP, script("hand-over-virtual-ip")], { port: API_SERVER_PORT });

/** The script prints `held` on a holder, and `answers` on a host that reaches a holder. */
export function renderFindVirtualIp(address: string): string {
  const code = 'if holds_virtual_ip; then echo held; elif listens "$virtual_ip" "$port"; then echo answers; fi';
  return renderCode(`${scriptSource(READ_VIRTUAL_IP)}\n${code}`, { virtual_ip: address, port: API_SERVER_PORT });
}

export const renderProbeVirtualIp = (address: string, own: string, checksUse: boolean): string =>
  renderScript(script("probe-virtual-ip"), {
    virtual_ip: address,
    address: own,
    port: API_SERVER_PORT,
    checks_use: checksUse,
  });

/** `one` returns the value that `print_virtual_ip` has printed under a name. */
export function parseVirtualIp(one: (name: string) => string): VirtualIpState | undefined {
  const address = one("virtual-ip");
  if (!address) return undefined;
  const [ownAddress, settings] = [one("virtual-ip-own-address"), one("virtual-ip-settings")];
  return { address, ownAddress, settings, isHeld: one("virtual-ip-held") !== "" };
}
