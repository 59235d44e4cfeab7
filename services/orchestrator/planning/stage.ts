import { hooksFor } from "../../../lib/cluster/hooks-for.js";
import { longestDrainSeconds } from "../../../lib/cluster/rollout-policy.js";
import { stageCodec } from "../../../lib/contracts/codecs.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type { DrainSettings, Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { addressesOf } from "../cluster/observed.js";

export type Rules = Partial<Omit<Stage, "phase" | "hosts" | "waitFor" | "undoes">> & {
  waitFor?: Phase[];
  undoes?: Phase;
};

export const NO_CLUSTER: Topology = { masters: [], registryHosts: [], gateways: [], registrySources: [] };

/** The building blocks of runbooks. Each returns no stage if there is nothing for it to do. */
export interface Stages {
  each(phase: Phase, hosts: Host[], rules?: Rules): Stage[];
  /** One step for the whole cluster. Its failure stops the operation. */
  once(phase: Phase, rules?: Rules): Stage[];
  hostHooks(phase: Phase, hosts: Host[], rules?: Rules): Stage[];
  clusterHooks(phase: Phase, master: Host | undefined): Stage[];
}

export function stagesFor(recipe: Recipe, topology: Topology): Stages {
  const stage = (phase: Phase, hosts: Host[], rules: Rules = {}): Stage =>
    stageCodec.create({ phase, hosts: addressesOf(hosts), topology, ...rules });
  const each: Stages["each"] = (phase, hosts, rules) => (hosts.length > 0 ? [stage(phase, hosts, rules)] : []);
  const hooked = (phase: Phase, hosts: Host[]): Host[] =>
    hosts.filter((host) => hooksFor(recipe, phase, host).length > 0);
  return {
    each,
    once: (phase, rules) => [stage(phase, [], { vital: true, ...rules })],
    hostHooks: (phase, hosts, rules) => each(phase, hooked(phase, hosts), rules),
    clusterHooks: (phase, master) => each(phase, hooked(phase, master ? [master] : []), { barrier: true, vital: true }),
  };
}

/** Makes the first of these stages wait until all earlier stages have ended. */
export const afterTheRest = (stages: Stage[]): Stage[] =>
  stages.map((stage, index) => (index === 0 ? { ...stage, barrier: true } : stage));

// The drain's own timeouts must end it before the step's deadline does.
const DRAIN_MARGIN_SECONDS = 60;

export function drainRules(drain: DrainSettings): Rules {
  const seconds = longestDrainSeconds(drain);
  return { deadlineSeconds: seconds && seconds + DRAIN_MARGIN_SECONDS };
}

/** A failure of the step stops the whole operation. */
export const VITAL: Rules = { vital: true };
/** The stage also waits for all earlier stages, and all later ones wait for it. */
export const ALONE: Rules = { vital: true, barrier: true };
// A node whose turn has begun finishes it, even if the rest of its batch fails or the operation is cancelled.
export const TO_THE_END: Rules = { vital: true, followsThrough: true };

/** Reorders the gateways, so that the API is reached through masters that are not being worked on. */
export function around(topology: Topology, hosts: Host[]): Topology {
  const isBusy = (address: string): number => Number(hosts.some((host) => host.address === address));
  return { ...topology, gateways: topology.gateways.toSorted((a, b) => isBusy(a) - isBusy(b)) };
}
