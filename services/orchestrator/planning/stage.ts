import { hooksFor } from "../../../lib/cluster/hooks-for.js";
import { longestDrainSeconds } from "../../../lib/cluster/rollout-policy.js";
import { stageCodec } from "../../../lib/contracts/codecs.js";
import type { Phase } from "../../../lib/contracts/phases.js";
import type { DrainSettings, Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";

export type Rules = Partial<Omit<Stage, "phase" | "hosts" | "waitFor" | "undoes">> & {
  waitFor?: Phase[];
  undoes?: Phase;
};

export const NO_CLUSTER: Topology = { masters: [], registryHosts: [], gateways: [], registrySources: [] };

/** What runbooks are written in. Each gives no stage if there is nothing for it to do. */
export interface Stages {
  each(phase: Phase, hosts: Host[], rules?: Rules): Stage[];
  /** One step for the whole cluster, which the operation cannot do without. */
  once(phase: Phase, rules?: Rules): Stage[];
  hostHooks(phase: Phase, hosts: Host[], rules?: Rules): Stage[];
  clusterHooks(phase: Phase, master: Host | undefined): Stage[];
}

export function stagesFor(recipe: Recipe, topology: Topology): Stages {
  const stage = (phase: Phase, hosts: Host[], rules: Rules = {}): Stage =>
    stageCodec.create({ phase, hosts: hosts.map(({ address }) => address), topology, ...rules });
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

/** The first of them starts only when all before it have ended. */
export const afterTheRest = (stages: Stage[]): Stage[] =>
  stages.map((stage, index) => (index === 0 ? { ...stage, barrier: true } : stage));

// The drain's own rules must end it before the step's deadline does.
const DRAIN_MARGIN_SECONDS = 60;

export function drainRules(drain: DrainSettings): Rules {
  const seconds = longestDrainSeconds(drain);
  return { deadlineSeconds: seconds && seconds + DRAIN_MARGIN_SECONDS };
}

export const VITAL: Rules = { vital: true };
export const ALONE: Rules = { vital: true, barrier: true };
// A node that has been touched is finished, whatever becomes of the rest of its batch.
export const TO_THE_END: Rules = { vital: true, followsThrough: true };

/** The cluster is reached through the masters that are not being worked on. */
export function around(topology: Topology, hosts: Host[]): Topology {
  const isBusy = (address: string): number => Number(hosts.some((host) => host.address === address));
  return { ...topology, gateways: topology.gateways.toSorted((a, b) => isBusy(a) - isBusy(b)) };
}
