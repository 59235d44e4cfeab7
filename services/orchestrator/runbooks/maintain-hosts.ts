import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type { DrainSettings, Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { ALONE, around, drainRules, stagesFor, TO_THE_END, VITAL } from "./stage.js";
export interface Maintenance {
  batches: Host[][];
  /** Undefined for a node that is the whole cluster: its pods have nowhere to go. */
  drain: DrainSettings | undefined;
  runsCommand: boolean;
  reboots: boolean;
  /** etcd has members enough to outlast one of them. */
  keepsQuorum: boolean;
  /** False while other hosts of the run are still to be done. */
  endsRun: boolean;
}

export function maintainHosts(recipe: Recipe, topology: Topology, maintenance: Maintenance): Stage[] {
  const { batches, drain, runsCommand, reboots, keepsQuorum, endsRun } = maintenance;
  const turn = (batch: Host[]): Stage[] => {
    const { each } = stagesFor(recipe, around(topology, batch));
    const disturbing = (phase: Phase): Stage[] => [
      ...each("quorum-check", keepsQuorum ? batch.filter(isMaster) : [], TO_THE_END),
      ...each(phase, batch, TO_THE_END),
    ];
    return [
      each("begin-maintenance", batch, ALONE),
      drain ? each("drain", batch, { ...VITAL, ...drainRules(drain) }) : [],
      runsCommand ? disturbing("maintain") : [],
      reboots ? disturbing("reboot") : [],
      each("maintenance-gate", batch, TO_THE_END),
      each("uncordon", batch, TO_THE_END),
    ].flat();
  };
  return [...batches.flatMap(turn), ...(endsRun ? stagesFor(recipe, topology).once("end-maintenance", ALONE) : [])];
}
