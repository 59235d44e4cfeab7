import type { HostSpec, MaintenanceTask, Plan, Recipe, SavedClusterfile } from "../../../lib/contracts/types.js";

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
