import { isSpare } from "../../../../lib/cluster/node-settings.js";
import { required } from "../../../../lib/format-version.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { isListedSpare } from "../../cluster/desired-cluster.js";
import { outdatedFiles } from "../../cluster/file-digests.js";
import { Findings } from "../../cluster/findings.js";
import { addressesOf, factsAt, isManaged, type Observed, type SeenHost } from "../../cluster/observed.js";
import { checkFitness } from "../../cluster/preflight/check-fitness.js";
import { checkNodeNames } from "../../cluster/preflight/check-names.js";
import { INSTALL_UNFINISHED } from "../../cluster/require-live.js";
import { rollBackHost } from "../../planning/add-hosts.js";
import {
  checkNoUpgrade,
  checkObservable,
  checkRegistryIsSame,
  checkSettings,
  identifyCluster,
} from "../../planning/check-cluster.js";
import {
  byAddress,
  type Draft,
  everyHostAsItIs,
  hostAsItIs,
  hostAsListed,
  type Membership,
} from "../../planning/draft.js";
import { dueApps } from "../../planning/due-apps.js";
import { checkPinnedMasters } from "../../planning/inherited-settings.js";
import { checkLoginChange } from "../../planning/replicas.js";
import { checkSnapshots } from "../../planning/snapshot-timers.js";
import { Rollout } from "../rollout/rollout.js";
import { checkArchitectures, checkMastersCanJoin, checkRemovals } from "./check-membership.js";
import { DataOnHosts } from "./data-on-hosts.js";
import { type Reconciliation, rollsOut } from "./reconciliation.js";
import { Sequence } from "./sequence.js";
import { type SortedHosts, sortHosts } from "./sort-hosts.js";
import { topologiesOf } from "./topologies.js";

function warnOfUnreachableMembers({ staying }: SortedHosts, findings: Findings): void {
  for (const { address, observation } of staying) {
    const cause = observation?.unreachable ?? observation?.error;
    if (!cause) continue;
    const next = "once it is back, `slipway apply` brings it up to date";
    findings.warn({ code: "MEMBER_UNREACHABLE", host: address, message: cause.message, next });
  }
}

function checkState(
  { converges, refusedDuring, recipe }: Reconciliation,
  { live }: Observed,
  { staying }: SortedHosts,
  hasRollout: boolean,
  findings: Findings,
): void {
  if (live && !live.state && refusedDuring.includes("install")) findings.refuse(INSTALL_UNFINISHED);
  if (!recipe || !live?.state) return;
  const state = converges ? checkLoginChange(recipe, live.state, staying, findings) : live.state;
  if (hasRollout) checkRegistryIsSame(recipe, state, findings);
  else checkSettings(recipe, state, findings);
  if (refusedDuring.includes("upgrade")) checkNoUpgrade(live.state, findings);
}

function membershipOf(goal: Reconciliation, observed: Observed, sorted: SortedHosts): Membership {
  const isUnhealthy = ({ address }: SeenHost): number =>
    Number(observed.live?.etcdMembers.some((member) => member.address === address && !member.healthy) ?? false);
  // Removing an unhealthy member costs no quorum, so those go first.
  sorted.leaving.sort((a, b) => isUnhealthy(b) - isUnhealthy(a));
  const scaledUp = !goal.exact && observed.live?.state !== undefined;
  return {
    staying: sorted.staying.map(goal.exact ? hostAsListed : hostAsItIs),
    joining: sorted.joining.map((host) => ({ ...(goal.exact ? hostAsListed : hostAsItIs)(host), scaledUp })),
    leaving: sorted.leaving.map(hostAsItIs),
    dead: sorted.dead.map(hostAsItIs),
  };
}

/** Plans the difference between what is asked for and what was observed. Throws all the problems at once. */
export function planChange(goal: Reconciliation, observed: Observed): Draft {
  const findings = new Findings(goal);
  const clusterId = identifyCluster(goal, observed, findings);
  checkObservable(goal, observed, findings, { mayInstall: goal.converges });
  const cannotPlan = !observed.live && (!goal.converges || observed.apiProblems.length > 0);
  if (cannotPlan) findings.throwIfAny();
  const sorted = sortHosts(goal, observed, clusterId, findings);
  const hosts = membershipOf(goal, observed, sorted);
  checkNodeNames(goal, observed, sorted, findings);
  checkFitness(goal, observed, sorted.joining, findings);
  if (goal.recipe) checkArchitectures(goal.recipe, observed, sorted.joining, findings);
  const outdated = outdatedFiles(goal, observed);
  for (const each of outdated.problems) findings.badInput(each);
  if (goal.problems.length === 0) checkRemovals(goal, observed, sorted, findings);
  checkMastersCanJoin(observed, sorted.joining, findings);
  checkPinnedMasters(observed, hosts, findings);
  checkSnapshots(goal, observed, findings, { refuses: goal.converges });
  const rollout =
    goal.recipe && rollsOut(goal, observed)
      ? new Rollout(
          goal,
          goal.recipe,
          observed,
          { sorted, clusterId, isRollback: goal.rollout === "rollback" },
          findings,
        )
      : undefined;
  checkState(goal, observed, sorted, rollout !== undefined, findings);
  warnOfUnreachableMembers(sorted, findings);
  const data = new DataOnHosts(goal, observed, sorted, findings);
  findings.throwIfAny();

  const recipe = required(goal.recipe, "the recipe");
  // The rollout releases the spare hosts, so they do not stay.
  if (rollout) hosts.staying = hosts.staying.filter((host) => !isSpare(host));
  const topologies = topologiesOf(recipe, observed, hosts);
  const apps = dueApps(goal, recipe, observed.live);
  const outdatedHosts = goal.converges ? outdated.addresses : new Set<string>();
  const sequence = new Sequence(goal, recipe, observed, hosts, topologies, rollout);
  const { stages, changes } = sequence.plan(outdatedHosts, apps.changes, data);
  const renews = stages.some(({ phase }) => phase === "renew-certificates");
  const bare = [
    ...hosts.joining.filter(({ address }) => !factsAt(observed, address)?.owner),
    ...(rollout?.capacity.bare ?? []),
  ];

  const plan = {
    clusterId,
    changes,
    warnings: findings.warnings,
    hosts: { ...everyHostAsItIs(observed), ...byAddress([...hosts.staying, ...hosts.joining]) },
    stages,
    runsOnce: stages.some(({ cleansUp }) => cleansUp),
    inputs: {
      ...apps.inputs,
      ...rollout?.inputs(topologies.withoutDead),
      ...INPUT.certificateNames.write(renews ? (observed.live?.apiServerNames ?? []) : []),
    },
    rollback: rollBackHost(recipe, topologies.grown, bare),
    revertibleHosts: addressesOf(bare),
    leavingHosts: [...sorted.dead.filter((host) => !sorted.joining.includes(host)), ...sorted.leaving]
      .filter((host) => !goal.exact || !isListedSpare(goal, host))
      .map(({ address }) => address),
  };
  const recorded = [...observed.hosts.values()].filter(isManaged);
  const hostsToRecord = recorded.filter((host) => !sorted.gone.includes(host)).map(({ spec }) => spec);
  return { plan, recipe, hostsToRecord };
}
