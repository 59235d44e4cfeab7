import type { Host, Node, NodeRecord, Taint } from "../contracts/types.js";
import { digestOf } from "../digest.js";

type DesiredNode = Pick<Host, "roles" | "labels" | "taints">;

export interface NodeSettings {
  labels: Record<string, string>;
  taints: Taint[];
}

const ROLE_PREFIX = "node-role.kubernetes.io/";

export const isMaster = (host: { roles: string[] }): boolean => host.roles.includes("master");

/** A spare host is a member of the cluster only during a surge. */
export const isSpare = (host: { roles: string[] }): boolean => host.roles.includes("spare");

export function labelsOf({ roles, labels }: Pick<DesiredNode, "roles" | "labels">): Record<string, string> {
  return { ...Object.fromEntries(roles.map((role) => [ROLE_PREFIX + role, ""])), ...labels };
}

function taintsOf(host: DesiredNode): Taint[] {
  if (!isMaster(host) || !host.roles.includes("node")) return host.taints;
  // A master that is also a node is meant to run workloads.
  const lift = (role: string): Taint => ({ key: ROLE_PREFIX + role, value: "", effect: "NoSchedule", remove: true });
  return [lift("control-plane"), lift("master"), ...host.taints];
}

const covers = (rule: Taint, taint: Taint): boolean =>
  rule.key === taint.key && (rule.effect === "" || rule.effect === taint.effect);

/** Returns the Node's labels and taints with the host's applied, and without the others that Slipway set earlier. */
export function settleNode(node: NodeSettings & { record?: NodeRecord | undefined }, host: DesiredNode): NodeSettings {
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

export function isSettled(node: Node, host: DesiredNode): boolean {
  const shape = ({ labels, taints }: NodeSettings): string => digestOf([labels, taints.map(digestOf).sort()]);
  const desired = ({ roles, labels, taints }: DesiredNode): string => digestOf([roles.toSorted(), labels, taints]);
  return !!node.record && desired(node.record) === desired(host) && shape(node) === shape(settleNode(node, host));
}

/** Whether the node's maintenance has begun, and the node has not yet passed the health check. */
export const isUnderMaintenance = (node: Node | undefined): boolean => node?.maintenance?.done === false;

/** Returns the name under which a host registers. Kubernetes allows only lower-case names. */
export function nodeNameOf(env: Record<string, string>, address: string, hostname: string): string {
  return env.UseIPasNodeName === "true" ? address.replaceAll(":", "-") : hostname.toLowerCase();
}

/** A Node's name is also the value of a label, which limits it to 63 characters. */
export function isNodeName(name: string): boolean {
  return name.length <= 63 && name.split(".").every((part) => /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(part));
}
