import { isSpare } from "../../../../lib/cluster/node-settings.js";
import { required } from "../../../../lib/format-version.js";
import { INPUTS } from "../../../../lib/steps/inputs.js";
import { type Intent, isListedSpare } from "../../cluster/desired-cluster.js";
import { outdatedFiles } from "../../cluster/file-digests.js";
import { Findings } from "../../cluster/findings.js";
import type { Observed, SeenHost } from "../../cluster/observed.js";
import { checkFitness } from "../../cluster/preflight/check-fitness.js";
import { checkNodeNames } from "../../cluster/preflight/check-names.js";
import { rollBackHost } from "../../planning/add-hosts.js";
import {
  checkArchitectures,
  checkMastersCanJoin,
  checkNoUpgrade,
  checkObservable,
  checkRegistryIsSame,
  checkRemovals,
  checkSettings,
  INSTALL_UNFINISHED,
  identifyCluster,
} from "../../planning/check-cluster.js";
import type { Draft } from "../../planning/draft.js";
import { dueApps } from "../../planning/due-apps.js";
import { checkPinnedMasters } from "../../planning/inherited-settings.js";
import { checkLoginChange } from "../../planning/replicas.js";
import { checkSnapshots } from "../../planning/snapshot-timers.js";
import { isRolloutDue } from "../rollout/differences.js";
import { Rollout } from "../rollout/rollout.js";
import { DataOnHosts } from "./data-on-hosts.js";
import { Sequence } from "./sequence.js";
import { asPlanHost, type SortedHosts, sortHosts } from "./sort-hosts.js";
import { type Membership, shapesOf } from "./topologies.js";

function warnOfSilentMembers({ staying }: SortedHosts, findings: Findings): void {
  for (const { address, observation } of staying) {
    const cause = observation?.unreachable ?? observation?.error;
    if (!cause) continue;
    const next = "once it is back, `slipway apply` brings it up to date";
    findings.warn({ code: "MEMBER_UNREACHABLE", host: address, message: cause.message, next });
  }
}

function checkState(
  { workflow, recipe }: Intent,
  { live }: Observed,
  { staying }: SortedHosts,
  rollsOut: boolean,
  findings: Findings,
): void {
  if (live && !live.state && workflow !== "apply" && workflow !== "scale-down") findings.refuse(INSTALL_UNFINISHED);
  if (!recipe || !live?.state) return;
  const state = workflow === "apply" ? checkLoginChange(recipe, live.state, staying, findings) : live.state;
  if (rollsOut) checkRegistryIsSame(recipe, state, findings);
  else checkSettings(recipe, state, findings);
  if (workflow === "scale-up") checkNoUpgrade(live.state, findings);
}

function membershipOf(intent: Intent, observed: Observed, sorted: SortedHosts): Membership {
  const isSick = ({ address }: SeenHost): number =>
    Number(observed.live?.etcdMembers.some((member) => member.address === address && !member.healthy) ?? false);
  // Removing an unhealthy member costs no quorum, so those go first.
  sorted.leaving.sort((a, b) => isSick(b) - isSick(a));
  const scaledUp = !intent.exact && observed.live?.state !== undefined;
  return {
    staying: sorted.staying.map((host) => asPlanHost(host, intent.exact)),
    joining: sorted.joining.map((host) => ({ ...asPlanHost(host, intent.exact || !host.node?.record), scaledUp })),
    leaving: sorted.leaving.map((host) => asPlanHost(host, false)),
    dead: sorted.dead.map((host) => asPlanHost(host, false)),
  };
}

/** Pure: the difference between what is asked for and what was observed. Throws every problem at once. */
export function planChange(intent: Intent, observed: Observed): Draft {
  const findings = new Findings(intent);
  const clusterId = identifyCluster(intent, observed, findings);
  checkObservable(intent, observed, findings);
  const isBlind = !observed.live && (intent.workflow !== "apply" || observed.apiProblems.length > 0);
  if (isBlind) findings.throwIfAny();
  const sorted = sortHosts(intent, observed, clusterId, findings);
  const hosts = membershipOf(intent, observed, sorted);
  checkNodeNames(intent, observed, sorted, findings);
  checkFitness(intent, observed, sorted.joining, findings);
  if (intent.recipe) checkArchitectures(intent.recipe, observed, sorted.joining, findings);
  const outdated = outdatedFiles(intent, observed);
  for (const each of outdated.problems) findings.badInput(each);
  if (intent.problems.length === 0) checkRemovals(intent, observed, sorted, findings);
  checkMastersCanJoin(observed, sorted.joining, findings);
  checkPinnedMasters(observed, hosts, findings);
  checkSnapshots(intent, observed, findings);
  const rollout =
    intent.recipe && isRolloutDue(intent, observed)
      ? new Rollout(intent, intent.recipe, observed, { sorted, clusterId }, findings)
      : undefined;
  checkState(intent, observed, sorted, rollout !== undefined, findings);
  warnOfSilentMembers(sorted, findings);
  const data = new DataOnHosts(intent, observed, sorted, findings);
  findings.throwIfAny();

  const recipe = required(intent.recipe, "the recipe");
  // The rollout gives them back.
  if (rollout) hosts.staying = hosts.staying.filter((host) => !isSpare(host));
  const shapes = shapesOf(recipe, observed, hosts);
  const apps = dueApps(intent, recipe, observed.live);
  const { stages, changes } = new Sequence(intent, recipe, observed, hosts, shapes, rollout).plan(
    outdated.addresses,
    apps.changes,
    data,
  );
  const renews = stages.some(({ phase }) => phase === "renew-certificates");
  const bare = [
    ...hosts.joining.filter(({ address }) => !observed.hosts.get(address)?.observation?.facts?.owner),
    ...(rollout?.surge.bare ?? []),
  ];
  const everyHost = [...[...observed.hosts.values()].map((host) => asPlanHost(host, false)), ...hosts.staying];
  const plan = {
    clusterId,
    changes,
    warnings: findings.warnings,
    hosts: Object.fromEntries([...everyHost, ...hosts.joining].map((host) => [host.address, host])),
    stages,
    runsOnce: stages.some(({ cleansUp }) => cleansUp),
    inputs: {
      ...apps.inputs,
      ...rollout?.inputs(shapes.withoutDead),
      [INPUTS.certificateNames]: renews ? (observed.live?.apiServerNames ?? []).join() : "",
    },
    rollback: rollBackHost(recipe, shapes.grown, bare),
    revertibleHosts: bare.map(({ address }) => address),
    leavingHosts: [...sorted.dead.filter((host) => !sorted.joining.includes(host)), ...sorted.leaving]
      .filter((host) => !intent.exact || !isListedSpare(intent, host))
      .map(({ address }) => address),
  };
  const recorded = [...observed.hosts.values()].filter((host) => host.known || host.node?.record);
  const hostsToRecord = recorded.filter((host) => !sorted.gone.includes(host)).map(({ spec }) => spec);
  return { plan, recipe, hostsToRecord };
}
