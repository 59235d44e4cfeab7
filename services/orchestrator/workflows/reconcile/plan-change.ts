import { whyMemberMustStay } from "../../../../lib/cluster/etcd-quorum.js";
import { isMaster, isSpare } from "../../../../lib/cluster/node-settings.js";
import type { EtcdMember, Recipe } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { isListedSpare } from "../../cluster/desired-cluster.js";
import { outdatedFiles } from "../../cluster/file-digests.js";
import { Findings } from "../../cluster/findings.js";
import {
  addressesOf,
  architecturesOf,
  factsAt,
  factsOf,
  hasUnhealthyEtcd,
  isManaged,
  liveSettingsOf,
  type Observed,
  type SeenHost,
} from "../../cluster/observed.js";
import { checkFitness, checkNodeNames } from "../../cluster/preflight/check-fitness.js";
import { checkVirtualIp } from "../../cluster/preflight/check-virtual-ip.js";
import { INSTALL_UNFINISHED } from "../../cluster/problems.js";
import { rollBackHost } from "../../planning/add-hosts.js";
import { listedApps } from "../../planning/app-images.js";
import { checkAddons } from "../../planning/check-addons.js";
import {
  checkNoUpgrade,
  checkObservable,
  checkRegistryIsSame,
  checkSettings,
  identifyCluster,
} from "../../planning/check-cluster.js";
import { checkExternalEtcd } from "../../planning/check-external-etcd.js";
import {
  byAddress,
  type Draft,
  everyHostAsItIs,
  hostAsItIs,
  hostAsListed,
  inOrder,
  type Membership,
} from "../../planning/draft.js";
import { dueApps } from "../../planning/due-apps.js";
import { checkPinnedMasters } from "../../planning/inherited-settings.js";
import { KeyWork } from "../../planning/key-work.js";
import { checkOidcFits, grantOidcRoles } from "../../planning/oidc.js";
import { checkLoginChange } from "../../planning/replicas.js";
import { checkSnapshots } from "../../planning/snapshot-timers.js";
import { Rollout } from "../rollout/rollout.js";
import { DataOnHosts } from "./data-on-hosts.js";
import { type Reconciliation, rollsOut } from "./reconciliation.js";
import { Sequence } from "./sequence.js";
import { type SortedHosts, sortHosts } from "./sort-hosts.js";
import { topologiesOf } from "./topologies.js";

const wasMaster = (host: SeenHost): boolean => isMaster(hostAsItIs(host));

/** kubeadm lets no master join a cluster whose nodes know just one master's address. */
function checkMastersCanJoin({ live }: Observed, joining: SeenHost[], findings: Findings): void {
  const master = joining.find(({ spec }) => isMaster(spec));
  if (!master || !live?.clusterConfiguration || liveSettingsOf(live).controlPlaneEndpoint) return;
  const message = "the cluster was made without a controlPlaneEndpoint, so no other master can join it";
  findings.refuse({
    code: "NO_API_ENDPOINT",
    host: master.address,
    message,
    next: "give it one in a ClusterConfiguration of the Clusterfile, and run `slipway apply -f FILE`",
  });
}

/** Slipway undoes what its own images do to a host, but cannot know what another image's scripts do. */
function warnOfStockScripts({ turnsFirewallOff }: Recipe, joining: SeenHost[], findings: Findings): void {
  if (!turnsFirewallOff || joining.length === 0) return;
  findings.warn({
    code: "IMAGE_CHANGES_HOSTS",
    message:
      "this image has sealer's scripts, which may turn off the firewall, SELinux and swap, and edit /etc/fstab and /etc/selinux/config; only the firewall is put back",
    next: "use an image from `slipway image create`, which undoes all that it changes",
  });
}

function checkArchitectures(recipe: Recipe, observed: Observed, joining: SeenHost[], findings: Findings): void {
  const all = new Set([
    ...architecturesOf(observed.live),
    ...joining.flatMap((host) => factsOf(host)?.architecture ?? []),
  ]);
  if (recipe.mixesArchitectures || all.size < 2) return;
  findings.badInput({
    code: "ARCHITECTURES_DIFFER",
    message: `the hosts are ${[...all].sort().join(" and ")}, and the image's architectures have different container images under one tag`,
    next: "build the image from container images that have an index for all platforms, or use hosts of one architecture",
  });
}

/** Simulates the plan's changes to etcd's members in their order, and refuses any that would lose quorum. */
function checkQuorum(before: EtcdMember[], { dead, joining, leaving }: SortedHosts, findings: Findings): void {
  let members = before;
  const drop = (address: string): void => {
    members = members.filter((member) => member.address !== address);
  };
  const remove = ({ address }: SeenHost): void => {
    const danger = whyMemberMustStay(members, address);
    if (danger) findings.refuse(danger);
    drop(address);
  };
  dead.forEach(remove);
  const newMasters = joining.filter(({ spec }) => isMaster(spec));
  // A damaged master must leave etcd to join again, which it cannot do if quorum depends on it.
  newMasters.filter((host) => factsOf(host)?.brokenParts.includes("node-files")).forEach(remove);
  for (const { address } of newMasters) drop(address);
  const unhealthy = members.find(({ healthy }) => !healthy);
  if (unhealthy && newMasters.length > 0) {
    findings.refuse({
      code: "ETCD_UNHEALTHY",
      host: unhealthy.address,
      message: "this master's etcd member is unhealthy, and etcd takes no new member meanwhile",
      next: "repair or remove this master first",
    });
  }
  members = [...members, ...newMasters.map(({ address }) => ({ id: "", address, healthy: true, learner: false }))];
  leaving.forEach(remove);
}

function checkRemovals(goal: Reconciliation, observed: Observed, sorted: SortedHosts, findings: Findings): void {
  const { live } = observed;
  if (!live) return;
  const joinedAlready = sorted.joining.filter((host) => factsOf(host)?.joined);
  if (goal.exact && sorted.staying.length + joinedAlready.length + goal.returning.length === 0) {
    findings.refuse({
      code: "NO_HOST_IN_COMMON",
      message: `a cluster named ${goal.spec.name} exists, and the file lists none of its hosts`,
      next: "give the new cluster another name; to move this one, add the new hosts first and remove the old ones after",
    });
    return;
  }
  if (!sorted.staying.some(wasMaster) && !sorted.joining.some(({ spec }) => isMaster(spec))) {
    const members = live.etcdMembers.length;
    const message = `the cluster would be left without a master${members ? `: etcd would have 0 of ${members} members, and needs 1` : ""}`;
    findings.refuse({ code: "LAST_MASTER", message, next: "add another master first, or run `slipway delete`" });
    return;
  }
  checkQuorum(live.etcdMembers, sorted, findings);
  const replicas = live.state?.registryHosts ?? [];
  const isLost = (address: string): boolean =>
    [...sorted.dead, ...sorted.leaving.filter((host) => host.aliveWithoutSsh)].some((host) => host.address === address);
  if (replicas.length > 0 && replicas.every(isLost)) {
    const message = "the only registry was on this master, so a new one starts from the cluster image alone";
    findings.warn({ code: "PUSHED_IMAGES_LOST", host: replicas[0], message, next: "push your own images again" });
  }
}

export function warnOfUnreachableMembers(hosts: SeenHost[], next: string, findings: Findings): void {
  for (const { address, observation } of hosts) {
    const cause = observation?.unreachable ?? observation?.error;
    if (cause) findings.warn({ code: "MEMBER_UNREACHABLE", host: address, message: cause.message, next });
  }
}

/** A large cluster's other members are not logged in to while hosts join or leave, so their drift stays unseen. */
function warnOfUncheckedMembers(staying: SeenHost[], findings: Findings): void {
  const unchecked = staying.filter(({ observation }) => !observation).length;
  if (unchecked === 0) return;
  findings.warn({
    code: "HOSTS_NOT_CHECKED",
    message: `${unchecked} of the ${staying.length} hosts that stay were not checked for drift, since the cluster is large`,
    next: "run `slipway apply -f FILE` again: with no host to add or remove, it checks them all",
  });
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
  const isUnhealthy = ({ address }: SeenHost): number => Number(hasUnhealthyEtcd(observed.live, address));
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
  checkVirtualIp(observed, findings);
  if (goal.recipe) checkArchitectures(goal.recipe, observed, sorted.joining, findings);
  const outdated = outdatedFiles(goal, observed);
  for (const each of outdated.problems) findings.badInput(each);
  if (goal.problems.length === 0) checkRemovals(goal, observed, sorted, findings);
  checkMastersCanJoin(observed, sorted.joining, findings);
  if (goal.recipe) warnOfStockScripts(goal.recipe, sorted.joining, findings);
  checkPinnedMasters(observed, hosts, findings);
  checkSnapshots(goal, observed, findings, { refuses: goal.converges });
  checkAddons(goal, observed, sorted, findings);
  const terms = { sorted, clusterId, isRollback: goal.rollout === "rollback" };
  const rollout =
    goal.recipe && rollsOut(goal, observed) ? new Rollout(goal, goal.recipe, observed, terms, findings) : undefined;
  checkState(goal, observed, sorted, rollout !== undefined, findings);
  const addsMaster = hosts.joining.some(isMaster);
  checkOidcFits(goal.recipe, observed.live, { hasRollout: rollout !== undefined, addsMaster }, findings);
  const change = { clusterId, hosts: sorted, converges: goal.converges, hasRollout: rollout !== undefined };
  if (goal.recipe) checkExternalEtcd(goal.recipe, observed, change, findings);
  warnOfUnreachableMembers(sorted.staying, "once it is back, `slipway apply` brings it up to date", findings);
  if (goal.converges) warnOfUncheckedMembers(sorted.staying, findings);
  const data = new DataOnHosts(goal, observed, sorted, findings);
  findings.throwIfAny();

  const recipe = required(goal.recipe, "the recipe");
  // The rollout releases the spare hosts, so they do not stay.
  if (rollout) hosts.staying = hosts.staying.filter((host) => !isSpare(host));
  const topologies = topologiesOf(recipe, observed, hosts);
  const apps = dueApps(goal, recipe, observed);
  const outdatedHosts = goal.converges ? outdated.addresses : new Set<string>();
  const sequence = new Sequence(goal, recipe, observed, hosts, topologies, rollout);
  const hasRollout = rollout !== undefined;
  const keys = new KeyWork(recipe, observed, { hosts, converges: goal.converges || hasRollout, hasRollout });
  for (const each of keys.warnings) findings.warn(each);
  const { stages, changes, differences } = inOrder(
    sequence.plan(outdatedHosts, apps.changes, data, keys),
    listedApps(
      goal,
      recipe,
      observed,
      { topology: topologies.final, members: [...hosts.staying, ...hosts.joining] },
      findings,
    ),
    goal.converges ? grantOidcRoles(recipe, observed.live, topologies.final) : inOrder(),
  );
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
  return { plan, recipe, hostsToRecord, differences };
}
