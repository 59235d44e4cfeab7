// What a cluster must know of each add-on: its settings, and what it needs of the hosts. Where an add-on's files come
// from is in deploy/base-image/addons.

import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import type { Addon, Host, Recipe } from "../contracts/types.js";
import { isMaster } from "./node-settings.js";

/** An app of an image is an add-on if it has this env entry, whose value is the add-on's version. */
export const ADDON_MARK = "SlipwayAddon";

export interface AddonSetting {
  byDefault: string;
  /** Completes the advice "write …". */
  expected: string;
  /** Templates insert a value without quotes, so this must accept nothing that has a meaning in YAML. */
  accepts(text: string): boolean;
}

export interface AddonNeeds {
  settings: Record<string, AddonSetting>;
  /** The TCP ports that its pods take on a host. Those on loopback count too. */
  hostPorts?(settings: Record<string, string>, onTaintedMaster: boolean): number[];
  /** What the firewall must let the cluster's other hosts reach. */
  fromMembers?: { tcp: number[]; udp: number[] };
  /** The kernel modules that it loads, beside those for iptables rules. */
  modules?: string[];
}

const oneOf = (byDefault: string, ...others: string[]): AddonSetting => ({
  byDefault,
  expected: [byDefault, ...others].join(" or "),
  accepts: (text) => text === byDefault || others.includes(text),
});

const wholeNumber = (byDefault: number, least: number, most: number): AddonSetting => ({
  byDefault: String(byDefault),
  expected: `a whole number from ${least} to ${most}`,
  accepts: (text) => /^(0|[1-9]\d*)$/.test(text) && Number(text) >= least && Number(text) <= most,
});

const folder = (byDefault: string): AddonSetting => ({
  byDefault,
  expected: "an absolute path of letters, digits, dots, dashes and underscores, with no slash at its end",
  accepts: (text) => /^(\/[\w-][\w.-]*)+$/.test(text),
});

export interface AddressSpan {
  text: string;
  contains(address: string): boolean;
  first: string;
}

const bytesOf = (address: string): Buffer => Buffer.from(ipaddr.parse(address).toByteArray());

function endsOf(text: string): [first: string, last: string] | undefined {
  if (!/^[\da-f.:]+[/-][\da-f.:]+$/i.test(text)) return undefined;
  const [first = "", second = ""] = text.split(/[/-]/);
  if (!isIP(first)) return undefined;
  if (text.includes("-")) return isIP(second) === isIP(first) ? [first, second] : undefined;
  const family = isIP(first) === 4 ? ipaddr.IPv4 : ipaddr.IPv6;
  if (!family.isValidCIDR(text)) return undefined;
  return [String(family.networkAddressFromCIDR(text)), String(family.broadcastAddressFromCIDR(text))];
}

/** Parses CIDR ranges and FIRST-LAST spans with commas between them, which are the forms that MetalLB takes. */
export function parseAddressSpans(list: string): AddressSpan[] | undefined {
  const spans: AddressSpan[] = [];
  for (const text of list ? list.split(",").map((each) => each.trim()) : []) {
    const [first, last] = endsOf(text) ?? [];
    if (!first || !last) return undefined;
    const contains = (address: string): boolean =>
      isIP(address) === isIP(first) &&
      bytesOf(first).compare(bytesOf(address)) <= 0 &&
      bytesOf(address).compare(bytesOf(last)) <= 0;
    if (!contains(first)) return undefined;
    spans.push({ text, first, contains });
  }
  return spans;
}

const addressSpans: AddonSetting = {
  byDefault: "",
  expected: "ranges such as 192.0.2.64/28 or 192.0.2.200-192.0.2.220, with commas between them",
  accepts: (text) => parseAddressSpans(text) !== undefined,
};

const LAST_PORT = 65_535;

const NEEDS = {
  calico: {
    settings: { Mtu: wholeNumber(0, 0, 65_000) },
    hostPorts: () => [9099],
    fromMembers: { tcp: [], udp: [4789] },
    modules: ["vxlan", "ip_set", "xt_set", "xt_multiport"],
  },
  cilium: {
    settings: {},
    hostPorts: () => [4240, 9234, 9878, 9879],
    fromMembers: { tcp: [4240], udp: [8472] },
    modules: ["vxlan", "cls_bpf", "sch_ingress"],
  },
  "metrics-server": {
    settings: { Replicas: wholeNumber(1, 1, 10), VerifyKubelets: oneOf("true", "false") },
  },
  "local-path": {
    settings: { Path: folder("/opt/local-path-provisioner"), DefaultClass: oneOf("true", "false") },
  },
  metallb: {
    settings: { Addresses: addressSpans, OnMasters: oneOf("false", "true") },
    hostPorts: () => [7946, 9120, 17_472],
    fromMembers: { tcp: [7946], udp: [7946] },
  },
  traefik: {
    settings: {
      HttpPort: wholeNumber(80, 0, LAST_PORT),
      HttpsPort: wholeNumber(443, 0, LAST_PORT),
      OnMasters: oneOf("false", "true"),
      ServiceType: oneOf("ClusterIP", "NodePort", "LoadBalancer"),
      DefaultClass: oneOf("true", "false"),
      AccessLog: oneOf("false", "true"),
    },
    // The firewall forwards to every pod's hostPort, so these need no rule.
    hostPorts: ({ HttpPort, HttpsPort, OnMasters }, onTaintedMaster) =>
      onTaintedMaster && OnMasters !== "true" ? [] : [HttpPort, HttpsPort].map(Number).filter(Boolean),
  },
} satisfies Record<string, AddonNeeds>;

export type AddonName = keyof typeof NEEDS;

export const ADDON_NEEDS: Record<AddonName, AddonNeeds> = NEEDS;

/** In the order in which they are launched. */
export const ADDON_NAMES = Object.keys(NEEDS) as AddonName[];

export const isAddonName = (name: string): name is AddonName => Object.hasOwn(NEEDS, name);

/** A cluster can have only one of these. */
export const POD_NETWORKS: string[] = ["flannel", "calico", "cilium"];

type WithAddons = Pick<Recipe, "addons">;

export const needsOf = ({ name }: Addon): AddonNeeds => (isAddonName(name) ? NEEDS[name] : { settings: {} });

export const launchedAddons = ({ addons }: WithAddons): Addon[] => addons.filter(({ launched }) => launched);

type Placement = Pick<Host, "roles" | "taints">;

/** A master that is also a node, or whose taint the Clusterfile removes, runs pods as a worker does. */
const isTaintedMaster = (host: Placement): boolean =>
  isMaster(host) &&
  !host.roles.includes("node") &&
  !host.taints.some(({ key, remove }) => remove && key.startsWith("node-role.kubernetes.io/"));

export const hostPortsOf = (addon: Addon, host: Placement): number[] =>
  needsOf(addon).hostPorts?.(addon.settings, isTaintedMaster(host)) ?? [];

export const addonHostPorts = (recipe: WithAddons, host: Placement): number[] =>
  launchedAddons(recipe).flatMap((addon) => hostPortsOf(addon, host));

export const addonMemberPorts = (recipe: WithAddons): { tcp: number[]; udp: number[] }[] =>
  launchedAddons(recipe).flatMap((addon) => needsOf(addon).fromMembers ?? []);

export const addonModules = (recipe: WithAddons): string[] =>
  launchedAddons(recipe).flatMap((addon) => needsOf(addon).modules ?? []);
