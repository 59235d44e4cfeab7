import { isSpare } from "../../../../lib/cluster/node-settings.js";
import type { DrainSettings, Host, Recipe, Stage, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { hostProblems } from "../../../../lib/hosts/preflight.js";
import { type DesiredCluster, isListedSpare, policyFor } from "../../cluster/desired-cluster.js";
import { Findings } from "../../cluster/findings.js";
import { factsOf, gatewaysOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { checkFitness, checkNodeNames } from "../../cluster/preflight/check-fitness.js";
import { addHosts } from "../../planning/add-hosts.js";
import { change, hostAsItIs, inOrder, type Work } from "../../planning/draft.js";
import { NetworkProof, nodesTouchedBy } from "../../planning/network-proof.js";
import { cleanUpHosts, describeDrain } from "../../planning/remove-hosts.js";
import { afterTheRest, drainRules, stagesFor } from "../../planning/stage.js";

/** A source of extra capacity. */
export interface SurgeProvider {
  /** Spare hosts join with the new image, which needs the new control plane. */
  needsControlPlane: boolean;
  reserve(topology: Topology): Work;
  /** Releases all that is held and, with `reserved`, also what `reserve` adds. */
  release(topology: Topology, reserved: boolean): Work;
}

export interface Release {
  drain: DrainSettings;
  checksRoom: boolean;
}

export interface Spares {
  /** The spare hosts that have the cluster's ownership marker. */
  held: SeenHost[];
  /** The spare hosts that can join, and have not finished joining. */
  joining: SeenHost[];
}

export function heldSpares(desired: DesiredCluster, { hosts }: Observed, clusterId: string): SeenHost[] {
  const isHeld = (host: SeenHost): boolean =>
    factsOf(host)?.owner?.clusterId === clusterId &&
    isSpare(host.node?.record ?? host.spec) &&
    (isListedSpare(desired, host) || !desired.exact);
  return [...hosts.values()].filter(isHeld);
}

/** Returns the spare hosts that can join. The others are errors, unless the user chose to continue without them. */
export function fitSpares(
  desired: DesiredCluster,
  observed: Observed,
  clusterId: string,
  findings: Findings,
): SeenHost[] {
  const idle = [...observed.hosts.values()].filter((host) => isListedSpare(desired, host) && !host.node?.record);
  const isOptional = policyFor(desired).surge.onTimeout === "continue";
  const check = (joining: SeenHost[], into: Findings): void => {
    for (const host of joining) {
      const { facts, error, unreachable } = host.observation ?? {};
      if (error) into.cannotLogIn(error);
      if (unreachable)
        into.refuse({ ...unreachable, next: "bring the spare host back, or give `--on-surge-timeout continue`" });
      for (const each of facts ? hostProblems(host.address, facts, desired.recipe, clusterId) : []) into.unfit(each);
    }
    checkNodeNames(desired, { ...observed, hosts: new Map() }, { dead: [], joining }, into);
    const involved = [...gatewaysOf(desired.spec.name, observed), ...joining];
    checkFitness(desired, { ...observed, hosts: new Map(involved.map((host) => [host.address, host])) }, joining, into);
  };
  if (!isOptional) check(idle, findings);
  return idle.filter((host) => {
    const own = new Findings({ ...desired, problems: [], warnings: [] });
    if (isOptional) check([host], own);
    for (const { message } of own.errors)
      findings.warn({ code: "SURGE_SKIPPED", host: host.address, message: `this spare host is left out: ${message}` });
    return own.errors.length === 0;
  });
}

export function spareProvider(
  desired: DesiredCluster,
  recipe: Recipe,
  observed: Observed,
  { held, joining }: Spares,
  release: Release,
): SurgeProvider {
  return {
    needsControlPlane: true,
    reserve(topology): Work {
      const lead = hostAsItIs(required(observed.hosts.get(topology.gateways[0] ?? ""), "a master"));
      const nodes = [...observed.hosts.values()].filter((host) => host.node || joining.includes(host));
      const proof = new NetworkProof(desired, recipe, observed, nodes.map(hostAsItIs), "all");
      const addition = {
        hosts: joining.map(hostAsItIs),
        lead,
        startsCluster: false,
        toSeed: [],
        installing: undefined,
        readySeconds: policyFor(desired).surge.timeoutSeconds,
        // Drained pods would move to a spare without a working network, so one that fails the check is rolled back.
        commitsLater: !proof.isWaived,
      };
      const stages = joining.length > 0 ? afterTheRest(addHosts(recipe, topology, addition)) : [];
      return inOrder(
        { stages: proof.marking(stages), changes: joining.map((host) => change("surge-up", host, "join as a worker")) },
        proof.prove(topology, nodesTouchedBy(stages), isSpare, { commits: true }),
      );
    },
    release(topology, reserved): Work {
      const hosts = [...new Set([...held, ...(reserved ? joining : [])])].map(hostAsItIs);
      return {
        stages: releaseSpares(recipe, topology, hosts, release),
        changes: hosts.map((host) => change("surge-down", host, `${describeDrain(release.drain)} and clean`)),
      };
    },
  };
}

function releaseSpares(recipe: Recipe, topology: Topology, hosts: Host[], { drain, checksRoom }: Release): Stage[] {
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
