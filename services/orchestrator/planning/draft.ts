import { isMaster } from "../../../lib/cluster/node-settings.js";
import type {
  Change,
  Host,
  HostSpec,
  MaintenanceTask,
  Plan,
  Recipe,
  SavedClusterfile,
  Stage,
} from "../../../lib/contracts/types.js";

/** A plan whose secrets are not stored yet. */
export interface Draft {
  plan: Pick<
    Plan,
    "clusterId" | "changes" | "warnings" | "hosts" | "stages" | "rollback" | "revertibleHosts" | "leavingHosts"
  > &
    Partial<Pick<Plan, "inputs" | "keepsRecord" | "runsOnce">>;
  recipe: Recipe;
  /** Every host that holds a part of the cluster, or may come to. */
  hostsToRecord: HostSpec[];
  maintenance?: MaintenanceTask;
  /** For the cluster to keep. */
  clusterfile?: SavedClusterfile;
}

/** A part of a plan, and what the user is told of it. */
export interface Work {
  stages: Stage[];
  changes: Change[];
}

export const change = (action: string, host: Pick<Host, "address"> | undefined, detail = ""): Change => ({
  action,
  host: host?.address ?? "",
  detail,
});

export const inTurn = (...parts: Work[]): Work => ({
  stages: parts.flatMap(({ stages }) => stages),
  changes: parts.flatMap(({ changes }) => changes),
});

export const addressesOf = (hosts: { address: string }[]): string[] => hosts.map(({ address }) => address);

function inBatches<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

/** Masters singly, and then the workers. */
export function batchesOfNodes(hosts: Host[], workersAtOnce: number): Host[][] {
  const workers = hosts.filter((host) => !isMaster(host));
  return [...inBatches(hosts.filter(isMaster), 1), ...inBatches(workers, workersAtOnce)];
}
