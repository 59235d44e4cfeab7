import type { DrainSettings, Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { ALONE, around, drainRules, stagesFor, TO_THE_END, VITAL } from "./stage.js";
export interface Maintenance {
  batches: Host[][];
  /** Undefined for a node that is the whole cluster: its pods have nowhere to go. */
  drain: DrainSettings | undefined;
  runsCommand: boolean;
  reboots: boolean;
}

export function maintainHosts(recipe: Recipe, topology: Topology, maintenance: Maintenance): Stage[] {
  const { batches, drain, runsCommand, reboots } = maintenance;
  const turn = (batch: Host[]): Stage[] => {
    const { each } = stagesFor(recipe, around(topology, batch));
    return [
      each("begin-maintenance", batch, ALONE),
      drain ? each("drain", batch, { ...VITAL, ...drainRules(drain) }) : [],
      each("maintain", runsCommand ? batch : [], TO_THE_END),
      each("reboot", reboots ? batch : [], TO_THE_END),
      each("maintenance-gate", batch, TO_THE_END),
      each("uncordon", batch, TO_THE_END),
    ].flat();
  };
  return [...batches.flatMap(turn), ...stagesFor(recipe, topology).once("end-maintenance", ALONE)];
}
