import { isSpare } from "../../../../lib/cluster/node-settings.js";
import { longestDrainSeconds } from "../../../../lib/cluster/rollout-policy.js";
import { PHASES } from "../../../../lib/contracts/phases.js";
import type { DrainSettings, Host, Recipe, Stage, SurgeSettings, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/format-version.js";
import { hostProblems } from "../../../../lib/hosts/preflight.js";
import { type Intent, isListedSpare, policyFor } from "../../cluster/desired-cluster.js";
import { Findings } from "../../cluster/findings.js";
import { factsOf, gatewaysOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { checkFitness } from "../../cluster/preflight/check-fitness.js";
import { checkNodeNames } from "../../cluster/preflight/check-names.js";
import { addHosts } from "../../planning/add-hosts.js";
import { change, inTurn, type Work } from "../../planning/draft.js";
import { NetworkProof } from "../../planning/network-proof.js";
import { cleanUpHosts } from "../../planning/remove-hosts.js";
import { afterTheRest, drainRules, stagesFor } from "../../planning/stage.js";
import { asPlanHost } from "../reconcile/sort-hosts.js";
import { describeDrain } from "../rollout/differences.js";
import { releaseOf, type SurgeProvider } from "./extra-capacity.js";

export interface Spares {
  /** They carry the cluster's mark. */
  held: SeenHost[];
  /** They can join, and have not finished joining. */
  joining: SeenHost[];
}

export function heldSpares(intent: Intent, { hosts }: Observed, clusterId: string): SeenHost[] {
  const isHeld = (host: SeenHost): boolean =>
    factsOf(host)?.owner?.clusterId === clusterId &&
    isSpare(host.node?.record ?? host.spec) &&
    (isListedSpare(intent, host) || !intent.exact);
  return [...hosts.values()].filter(isHeld);
}

/** Reports those that cannot join: as errors, unless the user chose to go on without them. */
export function fitSpares(intent: Intent, observed: Observed, clusterId: string, findings: Findings): SeenHost[] {
  const idle = [...observed.hosts.values()].filter((host) => isListedSpare(intent, host) && !host.node?.record);
  const isOptional = policyFor(intent).surge.onTimeout === "continue";
  const check = (joining: SeenHost[], into: Findings): void => {
    for (const host of joining) {
      const { facts, error, unreachable } = host.observation ?? {};
      if (error) into.cannotLogIn(error);
      if (unreachable)
        into.refuse({ ...unreachable, next: "bring the spare host back, or give `--on-surge-timeout continue`" });
      for (const each of facts ? hostProblems(host.address, facts, intent.recipe, clusterId) : []) into.unfit(each);
    }
    checkNodeNames(intent, { ...observed, hosts: new Map() }, { dead: [], joining }, into);
    checkFitness(
      intent,
      {
        ...observed,
        hosts: new Map([...gatewaysOf(intent.spec.name, observed), ...joining].map((host) => [host.address, host])),
      },
      joining,
      into,
    );
  };
  if (!isOptional) check(idle, findings);
  return idle.filter((host) => {
    const own = new Findings({ ...intent, problems: [], warnings: [] });
    if (isOptional) check([host], own);
    for (const { message } of own.errors)
      findings.warn({ code: "SURGE_SKIPPED", host: host.address, message: `this spare host is left out: ${message}` });
    return own.errors.length === 0;
  });
}

export function spareProvider(
  intent: Intent,
  recipe: Recipe,
  observed: Observed,
  { held, joining }: Spares,
): SurgeProvider {
  const planned = (hosts: SeenHost[]): Host[] => hosts.map((host) => asPlanHost(host, false));
  return {
    needsControlPlane: true,
    reserve(topology): Work {
      const lead = asPlanHost(required(observed.hosts.get(topology.gateways[0] ?? ""), "a master"), false);
      const stages = joinSpares(recipe, topology, planned(joining), lead, policyFor(intent).surge);
      const changes = joining.map((host) => change("surge-up", host, "join as a worker"));
      const nodes = [...observed.hosts.values()].filter((host) => host.node || joining.includes(host));
      const proof = new NetworkProof(intent, recipe, observed, planned(nodes));
      const joined = proof.after({ stages, changes });
      const work = inTurn(
        joined,
        proof.prove(topology, (host) => !isSpare(host)),
      );
      return { ...work, stages: keepOnlyIfProved(work.stages) };
    },
    release(topology, reserved): Work {
      const hosts = planned([...new Set([...held, ...(reserved ? joining : [])])]);
      return {
        stages: releaseSpares(recipe, topology, hosts, releaseOf(intent)),
        changes: hosts.map((host) => change("surge-down", host, `${describeDrain(policyFor(intent).drain)} and clean`)),
      };
    },
  };
}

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
