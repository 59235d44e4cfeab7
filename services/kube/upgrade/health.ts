import type { Host } from "../../../lib/contracts/types.js";
import { toFailure } from "../../../lib/errors/slipway-error.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting/wait-for.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { withClusterApi } from "../access/cluster-api.js";
import { daemonSetOf, isFinished, isPodReady, isStatic, placeOf, podsOn } from "../drain/pods.js";
import { etcdThrough } from "../runtimes/choose-runtime.js";

export type Look = (api: ClusterApi) => Promise<string[]>;

// A kubelet that has just restarted has not told of its pods yet.
const STEADY_MS = 5_000;

/** The static pods and DaemonSets that are not ready on the node. */
export async function unreadyDaemons(api: ClusterApi, node: string): Promise<string[]> {
  const pods = (await podsOn(api, node)).filter(
    (pod) => (isStatic(pod) || daemonSetOf(pod)) && !isFinished(pod) && !isPodReady(pod),
  );
  return [...new Set(pods.map((pod) => `${placeOf(pod).namespace}/${daemonSetOf(pod) ?? placeOf(pod).name}`))];
}

export async function etcdFaults(api: ClusterApi): Promise<string[]> {
  const members = await (await etcdThrough(api.gateway)).members();
  return members.filter(({ healthy }) => !healthy).map(({ address }) => `etcd on ${address} is unhealthy`);
}

/** Gives the faults that are left at the step's deadline. A master that is restarting is one of them, not an error. */
export async function awaitHealth(
  step: Step,
  gateways: Host[],
  look: Look,
  { steady }: { steady: boolean },
): Promise<string[]> {
  let faults: string[] = ["it has not been healthy for long enough"];
  let healthySince: number | undefined;
  const watch = async (api: ClusterApi): Promise<boolean> => {
    const isHealthy = async (): Promise<boolean> => {
      const found = await look(api);
      if (found.length > 0) faults = found;
      healthySince = found.length > 0 ? undefined : (healthySince ?? performance.now());
      return healthySince !== undefined && (!steady || performance.now() - healthySince >= STEADY_MS);
    };
    return Boolean(await waitFor(isHealthy, { timeoutMs: step.remainingMs, signal: step.signal }));
  };
  const connectAndWatch = (): Promise<boolean> =>
    withClusterApi(step.context, step.command.pool, gateways, watch).catch((error: unknown) => {
      const { kind, problems } = toFailure(error);
      if (kind !== "FAILURE_KIND_TRANSIENT") throw error;
      [faults, healthySince] = [problems.map(({ message, output }) => output || message), undefined];
      return false;
    });
  return (await waitFor(connectAndWatch, { timeoutMs: step.remainingMs, signal: step.signal })) ? [] : faults;
}
