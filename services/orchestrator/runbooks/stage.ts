import { hooksFor } from "../../../lib/cluster/hooks-for.js";
import { stageCodec } from "../../../lib/contracts/codecs.js";
import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import type { Phase } from "../../../lib/steps/phases.js";

type Rules = Partial<Omit<Stage, "phase" | "hosts" | "waitFor" | "undoes">> & { waitFor?: Phase[]; undoes?: Phase };

export const NO_CLUSTER: Topology = { masters: [], registryHosts: [], gateways: [], registrySources: [] };

/** What runbooks are written in. Each gives no stage if there is nothing for it to do. */
export interface Stages {
  each(phase: Phase, hosts: Host[], rules?: Rules): Stage[];
  /** One step for the whole cluster, which the operation cannot do without. */
  once(phase: Phase, rules?: Rules): Stage[];
  hostHooks(phase: Phase, hosts: Host[]): Stage[];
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
    hostHooks: (phase, hosts) => each(phase, hooked(phase, hosts)),
    clusterHooks: (phase, master) => each(phase, hooked(phase, master ? [master] : []), { barrier: true, vital: true }),
  };
}
