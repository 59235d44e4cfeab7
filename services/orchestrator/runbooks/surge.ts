import { longestDrainSeconds } from "../../../lib/cluster/rollout-policy.js";
import { PHASES } from "../../../lib/contracts/phases.js";
import type { DrainSettings, Host, Recipe, Stage, SurgeSettings, Topology } from "../../../lib/contracts/types.js";
import { addHosts } from "./add-hosts.js";
import { cleanUpHosts } from "./remove-hosts.js";
import { afterTheRest, drainRules, stagesFor } from "./stage.js";

export interface Release {
  drain: DrainSettings;
  checksRoom: boolean;
}

// Surge's own time-out must come before the step's deadline.
const MARGIN_SECONDS = 60;

export function joinSpares(
  recipe: Recipe,
  topology: Topology,
  hosts: Host[],
  lead: Host,
  surge: SurgeSettings,
): Stage[] {
  if (hosts.length === 0) return [];
  const stages = addHosts(recipe, topology, { hosts, lead, startsCluster: false, toSeed: [], installing: undefined });
  return afterTheRest(
    stages.map((stage) => (stage.phase === "node-ready" ? { ...stage, deadlineSeconds: surge.timeoutSeconds } : stage)),
  );
}

/** Drained pods would move to a spare that has no working network, so a spare that fails the proof is rolled back. */
export function keepOnlyIfProved(stages: Stage[]): Stage[] {
  const isProof = ({ phase }: Stage): boolean => phase === "prove-network";
  return stages.some(isProof) ? stages.map((stage) => ({ ...stage, commits: isProof(stage) })) : stages;
}

export function releaseSpares(
  recipe: Recipe,
  topology: Topology,
  hosts: Host[],
  { drain, checksRoom }: Release,
): Stage[] {
  const { each, hostHooks } = stagesFor(recipe, topology);
  return afterTheRest(
    [
      each("check-capacity", checksRoom ? hosts : []),
      // Every spare is cordoned at once, so that no pod moves from one to another.
      each("drain", hosts, drainRules(drain)),
      hostHooks("pre-clean-host", hosts),
      each("reset", hosts),
      each("delete-node", hosts, { followsThrough: true }),
      cleanUpHosts(recipe, hosts, []),
    ].flat(),
  );
}

export function reserveMachines(recipe: Recipe, topology: Topology, { timeoutSeconds }: SurgeSettings): Stage[] {
  return stagesFor(recipe, topology).once("reserve-machines", {
    barrier: true,
    deadlineSeconds: timeoutSeconds + MARGIN_SECONDS,
  });
}

export function releaseMachines(recipe: Recipe, topology: Topology, { drain, checksRoom }: Release): Stage[] {
  const { once } = stagesFor(recipe, topology);
  const deadlineSeconds = PHASES["release-machines"].deadlineSeconds + longestDrainSeconds(drain);
  return [
    ...(checksRoom ? once("check-capacity", { barrier: true }) : []),
    ...once("release-machines", { barrier: true, deadlineSeconds }),
  ];
}
