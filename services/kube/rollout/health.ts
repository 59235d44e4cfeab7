import type { V1Node } from "@kubernetes/client-node";
import { externalEtcdOf, hasEtcdMember } from "../../../lib/cluster/external-etcd.js";
import { isMaster, isSpare } from "../../../lib/cluster/node-settings.js";
import type { Host, Node } from "../../../lib/contracts/types.js";
import { failed, toFailure } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import { type ClusterApi, withStepApi } from "../access/cluster-api.js";
import { describeNode, isNodeReady, listNodes } from "../cluster/nodes.js";
import { daemonSetOf, isFinished, isPodReady, isStatic, placeOf, podsOn } from "../cluster/pods.js";
import { unhealthyEndpoints } from "../external-etcd/steps.js";
import { etcdThrough } from "../nodes/choose-runtime.js";
import { heartbeatOf } from "../nodes/restart-kubelet.js";

export type HealthCheck = (api: ClusterApi) => Promise<string[]>;

// A kubelet that has just restarted has not reported on its pods yet.
const STEADY_MS = 5_000;

/** Lists the static pods and DaemonSets that are not ready on the node. */
export async function unreadyDaemons(api: ClusterApi, node: string): Promise<string[]> {
  const pods = (await podsOn(api, node)).filter(
    (pod) => (isStatic(pod) || daemonSetOf(pod)) && !isFinished(pod) && !isPodReady(pod),
  );
  return [...new Set(pods.map((pod) => `${placeOf(pod).namespace}/${daemonSetOf(pod) ?? placeOf(pod).name}`))];
}

/** Lists etcd's unhealthy members, for a host that has one or runs an API server. `excusesOwn` leaves the host's out. */
export async function etcdFaults(step: Step, api: ClusterApi, excusesOwn = false): Promise<string[]> {
  const { host, recipe } = step;
  if (!isMaster(host) && !hasEtcdMember(recipe, host)) return [];
  const external = externalEtcdOf(recipe);
  if (external) return unhealthyEndpoints(step, api.gateway, external, excusesOwn);
  const members = await (await etcdThrough(api.gateway)).members();
  return members
    .filter(({ healthy, address }) => !healthy && !(excusesOwn && address === host.address))
    .map(({ address }) => `etcd on ${address} is unhealthy`);
}

/** Polls until `check` finds no problem. An API server that is restarting counts as a problem, not as an error. */
async function awaitHealth(
  step: Step,
  gateways: Host[],
  check: HealthCheck,
  message: string,
  { steadyMs, timeoutMs = step.remainingMs }: { steadyMs: number; timeoutMs?: number },
): Promise<void> {
  const giveUpAt = performance.now() + timeoutMs;
  const waiting = (): { timeoutMs: number; signal: AbortSignal } => ({
    timeoutMs: giveUpAt - performance.now(),
    signal: step.signal,
  });
  let faults: string[] = ["the node has not been healthy for long enough"];
  let healthySince: number | undefined;
  const watch = async (api: ClusterApi): Promise<boolean> => {
    const isHealthy = async (): Promise<boolean> => {
      const found = await check(api);
      if (found.length > 0) faults = found;
      healthySince = found.length > 0 ? undefined : (healthySince ?? performance.now());
      return healthySince !== undefined && performance.now() - healthySince >= steadyMs;
    };
    return Boolean(await waitFor(isHealthy, waiting()));
  };
  const connectAndWatch = (): Promise<boolean> =>
    withStepApi(step, watch, gateways).catch((error: unknown) => {
      const { kind, problems } = toFailure(error);
      if (kind !== "FAILURE_KIND_TRANSIENT") throw error;
      [faults, healthySince] = [problems.map(({ message, output }) => output || message), undefined];
      return false;
    });
  if (await waitFor(connectAndWatch, waiting())) return;
  const next = "fix the cause, then run the same command again; `slipway status` says more";
  throw failed({ code: "HEALTH_GATE_FAILED", message, output: faults.join("\n"), next });
}

const OTHERS_UNHEALTHY = "cannot take this node out of service: another node or an etcd member is unhealthy";

/** The gate before a node is disrupted, which one healthy reading passes. */
export const requireHealthBefore = (step: Step, check: HealthCheck, message = OTHERS_UNHEALTHY): Promise<void> =>
  awaitHealth(step, step.command.gateways, check, message, { steadyMs: 0 });

/** The gate after a node was disrupted. Its health must hold for a while, and a master must answer for itself. */
export const requireHealthAfter = (
  step: Step,
  check: HealthCheck,
  message: string,
  limits: { steadyMs?: number; timeoutMs?: number } = {},
): Promise<void> =>
  awaitHealth(step, isMaster(step.host) ? [step.host] : step.command.gateways, check, message, {
    steadyMs: STEADY_MS,
    ...limits,
  });

/** Lists the reasons why the step's node cannot be taken out of service yet. */
export async function reasonsToWait(
  step: Step,
  api: ClusterApi,
  isExcused: (node: Node) => boolean,
): Promise<string[]> {
  const bystanders = INPUT.bystanders.read(step);
  const nodes = await listNodes(api);
  const counts = (node: Node): boolean =>
    node.record !== undefined && !isSpare(node.record) && !isExcused(node) && !bystanders.includes(node.address);
  // If the host's own etcd member is down already, taking the host out does not endanger quorum.
  const excusesOwn = nodes.some((node) => node.address === step.host.address && isExcused(node));
  return [
    ...nodes.filter((node) => counts(node) && !node.ready).map(({ name }) => `${name} is not Ready`),
    ...(await etcdFaults(step, api, excusesOwn)),
  ];
}

/** For a master, `api` must be its own API server. */
export async function nodeFaults(step: Step, api: ClusterApi, node: V1Node, excused: string[]): Promise<string[]> {
  const daemons = (await unreadyDaemons(api, describeNode(node).name)).filter((name) => !excused.includes(name));
  return [
    ...(isNodeReady(node) ? [] : ["the Node is not Ready"]),
    ...daemons.map((name) => `${name} is not ready on this node`),
    ...(await etcdFaults(step, api)),
    ...(isMaster(step.host) && !(await api.isReady()) ? ["this master's API server is not ready"] : []),
  ];
}

/** Until a restarted kubelet has renewed its Lease, the Node's status may be that of the previous process. */
export function heartbeatWatch(): (api: ClusterApi, node: string) => Promise<boolean> {
  let first: string | undefined;
  return async (api, node) => {
    const beat = await heartbeatOf(api, node);
    first ??= beat;
    return beat !== first;
  };
}
