import { lockedByAnother } from "../../../lib/cluster/cluster-lock.js";
import { registryAddress } from "../../../lib/cluster/endpoints.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { hasTrait } from "../../../lib/contracts/phases.js";
import type { ClusterSpec, Host, Problem, ReplicasQuery } from "../../../lib/contracts/types.js";
import { badInput, failed, hasProblem, problem, refused, required } from "../../../lib/errors.js";
import { observeHost } from "../../../lib/service/calls.js";
import { callService } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { waitFor } from "../../../lib/waiting.js";
import {
  addressesOf,
  factsOf,
  loginProblemsOf,
  type Observed,
  replicaHolders,
  type SeenHost,
} from "../cluster/observed.js";
import { asHost, Observer } from "../cluster/observer.js";
import { lockHolderOf } from "../cluster/read-target.js";
import type { Operations } from "../engine/operations.js";

const QUEUE_WAIT_MS: number = 30 * 60_000;

/** A cluster's registry, as its masters showed it. */
export interface RegistryHosts {
  observed: Observed;
  gateways: Host[];
  masters: SeenHost[];
  /** The masters that answered and have a replica. Never empty. */
  reachable: SeenHost[];
  /** The addresses of the masters that should have a replica, but are not among `reachable`. */
  missing: string[];
}

/** The address by which pods name the cluster's own registry. Throws if the cluster has none. */
export function ownRegistryOf({ name, registry }: ClusterSpec): string {
  const address = registryAddress(required(registry, "the registry"));
  if (!registry?.external) return address;
  const message = `the cluster ${name} has no registry of its own: it uses ${address}`;
  throw badInput({ code: "NO_REGISTRY", message, next: "use that registry's own tools" });
}

export const queryFor = (hosts: SeenHost[]): ReplicasQuery => ({
  hosts: hosts.map(asHost),
  rootfs: factsOf(required(hosts[0], "a replica"))?.owner?.rootfs ?? "",
});

export const missingReplicas = (addresses: string[], next: string): Problem[] =>
  addresses.map((host) =>
    problem({ code: "REPLICA_UNREACHABLE", host, message: "this replica of the registry cannot be reached", next }),
  );

/** Works with the API server down, since a missing image may be the cause of that. */
export async function findRegistryHosts(context: ServiceContext, spec: ClusterSpec): Promise<RegistryHosts> {
  const observer = new Observer(context, spec);
  const { observed } = observer;
  await observer.findCluster();
  await observer.lookAt(({ node }) => Boolean(node?.controlPlane));
  await observer.lookAtReplicas();
  const masters = [...observed.hosts.values()].filter((host) => isMaster(host.spec) || host.node?.controlPlane);
  const reachable = replicaHolders(observed);
  const expected = observed.live?.state?.registryHosts ?? addressesOf(spec.registry?.ha ? masters : reachable);
  const missing = expected.filter((address) => !addressesOf(reachable).includes(address));
  if (reachable.length > 0) return { observed, gateways: observer.gateways, masters, reachable, missing };
  const message = `no replica of the registry of ${spec.name} can be reached`;
  const causes = loginProblemsOf(masters);
  throw failed({ code: "REPLICA_UNREACHABLE", message, next: "see `slipway status`" }, ...causes);
}

/** An interrupted copy of replicas would resume from what it has copied, and so miss anything pushed meanwhile. */
async function requireNoHalfMovedReplica({ catalogue }: Operations, cluster: string): Promise<void> {
  for (const { id, plan } of await catalogue.interrupted(cluster)) {
    if (!plan.stages.some(({ phase }) => hasTrait(phase, "copiesRegistry"))) continue;
    const message = `the operation ${id}, which copies the registry's images, was interrupted`;
    throw refused({ code: "CLUSTER_BUSY", message, next: `finish it with \`slipway op resume ${id}\`, or cancel it` });
  }
}

/** Another installation shares no lease with this one. Its operations show on the masters, as a lock or a last change. */
async function withoutOtherInstallations<T>(
  context: ServiceContext,
  spec: ClusterSpec,
  work: (hosts: RegistryHosts) => Promise<T>,
): Promise<T> {
  const hosts = await findRegistryHosts(context, spec);
  const holder = await lockHolderOf(context, spec.name);
  for (const master of hosts.masters) {
    const lock = factsOf(master)?.lock;
    if (lock && lock.holder !== holder) throw lockedByAnother(spec.name, master.address, lock);
  }
  const result = await work(hosts);
  const hasChanged = async (master: SeenHost): Promise<boolean> => {
    const { facts } = await callService(context, spec.agentPool, observeHost, asHost(master));
    return facts !== undefined && facts.lastChange !== factsOf(master)?.lastChange;
  };
  if (!(await Promise.all(hosts.reachable.map(hasChanged))).includes(true)) return result;
  const message = "an operation began meanwhile, and may have changed the registry's replicas";
  throw refused({ code: "CLUSTER_BUSY", message, next: "once it has ended, run the same command again" });
}

/**
 * Runs `work` while no operation can change the replicas. The work is not an operation itself, because a new one would
 * end an interrupted operation and outdate a failed one. It queues behind similar work, but not behind operations.
 */
export async function withSettledReplicas<T>(
  context: ServiceContext,
  { operations, spec, signal }: { operations: Operations; spec: ClusterSpec; signal: AbortSignal | undefined },
  work: (hosts: RegistryHosts) => Promise<T>,
): Promise<T> {
  const { name } = spec;
  const attempt = async (): Promise<{ result: T } | undefined> => {
    let hasBegun = false;
    await requireNoHalfMovedReplica(operations, name);
    try {
      return await operations.whileIdle(name, async (lease) => {
        hasBegun = true;
        const result = await withoutOtherInstallations(context, spec, work);
        await lease.confirm();
        return { result };
      });
    } catch (error) {
      const isQueued = !hasBegun && hasProblem(error, "CLUSTER_BUSY");
      if (isQueued && !(await context.records.leases.get(name))?.operation) return undefined;
      throw error;
    }
  };
  const done = await waitFor(attempt, { timeoutMs: QUEUE_WAIT_MS, signal });
  if (done) return done.result;
  throw refused({ code: "CLUSTER_BUSY", message: `other pushes keep ${name} busy`, next: "try again later" });
}
