import type { Host, Node, NodeRecord, Taint } from "../contracts/types.js";
import { digestOf } from "../digest.js";

type Wishes = Pick<Host, "roles" | "labels" | "taints">;

export interface NodeSettings {
  labels: Record<string, string>;
  taints: Taint[];
}

const ROLE_PREFIX = "node-role.kubernetes.io/";

export const isMaster = (host: { roles: string[] }): boolean => host.roles.includes("master");

/** It is a member only while it lends its capacity. */
export const isSpare = (host: { roles: string[] }): boolean => host.roles.includes("spare");

export function labelsOf({ roles, labels }: Pick<Wishes, "roles" | "labels">): Record<string, string> {
  return { ...Object.fromEntries(roles.map((role) => [ROLE_PREFIX + role, ""])), ...labels };
}

function taintsOf(host: Wishes): Taint[] {
  if (!isMaster(host) || !host.roles.includes("node")) return host.taints;
  // A master that is also a node is meant to run workloads.
  const lift = (role: string): Taint => ({ key: ROLE_PREFIX + role, value: "", effect: "NoSchedule", remove: true });
  return [lift("control-plane"), lift("master"), ...host.taints];
}

const covers = (rule: Taint, taint: Taint): boolean =>
  rule.key === taint.key && (rule.effect === "" || rule.effect === taint.effect);

/** The Node's labels and taints once the host's are applied, and those that Slipway set earlier are taken off. */
export function settleNode(node: NodeSettings & { record?: NodeRecord | undefined }, host: Wishes): NodeSettings {
  const earlierLabels = node.record ? labelsOf(node.record) : {};
  const othersLabels = Object.entries(node.labels).filter(([key]) => !Object.hasOwn(earlierLabels, key));
  const earlierTaints = node.record?.taints.filter((taint) => !taint.remove) ?? [];
  let taints = node.taints.filter((taint) => !earlierTaints.some((earlier) => covers(earlier, taint)));
  for (const rule of taintsOf(host)) {
    taints = taints.filter((taint) => !covers(rule, taint));
    if (!rule.remove) taints.push(rule);
  }
  return { labels: { ...Object.fromEntries(othersLabels), ...labelsOf(host) }, taints };
}

export function isSettled(node: Node, host: Wishes): boolean {
  const shape = ({ labels, taints }: NodeSettings): string => digestOf([labels, taints.map(digestOf).sort()]);
  const wishes = ({ roles, labels, taints }: Wishes): string => digestOf([roles.toSorted(), labels, taints]);
  return !!node.record && wishes(node.record) === wishes(host) && shape(node) === shape(settleNode(node, host));
}

/** Its turn has begun, and it has not passed the health gate. */
export const isUnderMaintenance = (node: Node | undefined): boolean => node?.maintenance?.done === false;

/** The name under which a host registers. Kubernetes has only lower-case names. */
export function nodeNameOf(env: Record<string, string>, address: string, hostname: string): string {
  return env.UseIPasNodeName === "true" ? address.replaceAll(":", "-") : hostname.toLowerCase();
}

/** It is also the value of a label, hence the length. */
export function isNodeName(name: string): boolean {
  return name.length <= 63 && name.split(".").every((part) => /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(part));
}
