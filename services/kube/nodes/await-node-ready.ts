import type { V1Node } from "@kubernetes/client-node";
import { failed, messageOf } from "../../../lib/errors.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { describeNode, findNode, isNodeReady, readyMessageOf } from "../cluster/nodes.js";
import { podsOn } from "../cluster/pods.js";
import { readNetworkParts, unreadyNetworkDaemon } from "../proof/network-parts.js";
import type { Explanation } from "../proof/obstacles.js";

// A watch through a master that has died is silent, so the Node is read again now and then.
const WATCH_MS = 10_000;

/** A node is usually not Ready because kube-proxy or the pod network cannot start on it. */
async function explainDaemons(step: Step, api: ClusterApi): Promise<Explanation | undefined> {
  const node = await findNode(step, api);
  if (!node) return undefined;
  const pods = await podsOn(api, describeNode(node).name);
  return unreadyNetworkDaemon(api, await readNetworkParts(api), node, pods)?.explain();
}

export async function awaitNodeReady(step: Step, api: ClusterApi): Promise<void> {
  if (!(await readNetworkParts(api)).expectsPodNetwork) {
    step.note("The cluster has no pod network yet, so the node cannot become Ready; not waiting for it.");
    return;
  }
  let reason = "";
  const passes = (node: V1Node): boolean => {
    reason = readyMessageOf(node);
    return isNodeReady(node);
  };
  // Each watch opens a connection of its own, so watching is not tried again after a failure.
  let canWatch = true;
  const stopWatching = (error: unknown): false => {
    canWatch = false;
    step.note(`The watch on the Node failed (${messageOf(error)}); reading it each second instead.`);
    return false;
  };
  const isReady = async (): Promise<boolean> => {
    const node = await findNode(step, api);
    if (!node) return false;
    if (passes(node)) return true;
    const timeoutMs = Math.min(step.remainingMs, WATCH_MS);
    if (!canWatch || timeoutMs <= 0) return false;
    const name = node.metadata?.name ?? "";
    return api.watchNode({ name, passes, timeoutMs, signal: step.signal }).catch(stopWatching);
  };
  if (await waitFor(isReady, { timeoutMs: step.remainingMs, signal: step.signal })) return;
  const daemon = await explainDaemons(step, api);
  throw failed({
    code: "NODE_NOT_READY",
    message: `the node joined, but was not Ready by the step's deadline${daemon ? `; ${daemon.message}` : ""}`,
    output: [reason, daemon?.output].filter(Boolean).join("\n"),
    next: daemon?.next ?? "check the pod network's pod on this node, and `journalctl -u kubelet` on the host",
  });
}
