import { endpointsDigest } from "../../../lib/cluster/endpoints.js";
import { isMaster, isSettled } from "../../../lib/cluster/node-settings.js";
import { required } from "../../../lib/contracts/format-version.js";
import type { Change, Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import type { Intent } from "../intent/intent.js";
import { factsOf, type Observed, type SeenHost } from "../observe/observed.js";
import { addHosts } from "../runbooks/add-hosts.js";
import { removeDeadHosts, removeHosts } from "../runbooks/remove-hosts.js";
import { rollBackHost } from "../runbooks/roll-back-host.js";
import { stagesFor } from "../runbooks/stage.js";
import { updateEndpoints } from "../runbooks/update-endpoints.js";
import type { Draft } from "./draft.js";
import { Findings } from "./findings.js";
import { identifyCluster } from "./identify-cluster.js";
import { checkFileIsCurrent, checkNodeNames, checkObservable, checkRemovals, checkSettings } from "./safety.js";
import { type Membership, type Shapes, shapesOf } from "./shapes.js";
import { asPlanHost, type SortedHosts, sortHosts } from "./sort-hosts.js";

interface Work {
  stages: Stage[];
  changes: Change[];
}

const change = (action: string, host: Host | undefined, detail = ""): Change => ({
  action,
  host: host?.address ?? "",
  detail,
});
const kindOf = (host: Host): string => (isMaster(host) ? "master" : "worker");
const digestFor = (recipe: Recipe, { masters, registryHosts }: Topology): string =>
  endpointsDigest(masters, registryHosts, recipe.hostAliases);

/** Dead machines go first, since etcd takes no member while one is dead. Live ones go last, once replaced. */
function sequence(recipe: Recipe, observed: Observed, hosts: Membership, { withoutDead, grown, final }: Shapes): Work {
  const { staying, joining, leaving, dead } = hosts;
  const seen = ({ address }: Host): SeenHost => required(observed.hosts.get(address), address);
  const state = observed.live?.state;
  const told = new Map(staying.map((host) => [host, seen(host).node?.record?.endpoints]));
  const updated = new Set<Host>();
  const tell = (topology: Topology): Host[] => {
    const digest = digestFor(recipe, topology);
    const stale = [...told].filter(([host, last]) => last !== digest && factsOf(seen(host))).map(([host]) => host);
    for (const host of stale) told.set(host, digest);
    for (const host of stale) updated.add(host);
    return stale;
  };

  const stages: Stage[] = [];
  if (dead.length > 0) {
    const toUpdate = dead.some(isMaster) ? tell(withoutDead) : [];
    stages.push(...removeDeadHosts(recipe, withoutDead, { hosts: dead, toUpdate }));
  }
  if (joining.length > 0 || !state) {
    const candidates = [...staying, ...joining, ...leaving];
    const masters = grown.gateways.flatMap((gateway) => candidates.filter(({ address }) => address === gateway));
    const lead = required(masters[0], "a master to lead");
    const installing = state ? undefined : [...staying.filter((host) => factsOf(seen(host))), ...joining];
    stages.push(...addHosts(recipe, grown, { hosts: joining, lead, startsCluster: !observed.live, installing }));
    for (const host of joining) told.set(host, digestFor(recipe, grown));
  }
  const toUpdate = tell(final);
  if (leaving.length > 0) stages.push(...removeHosts(recipe, final, { hosts: leaving, toUpdate }));
  else stages.push(...updateEndpoints(recipe, final, toUpdate));

  const changes = [
    ...(state ? [] : [change("install", undefined, recipe.image)]),
    ...dead.map((host) => change(`remove-${kindOf(host)}`, host, "from the cluster only")),
    ...joining.map((host) => change(`add-${kindOf(host)}`, host)),
    ...staying.filter((host) => updated.has(host)).map((host) => change("update-endpoints", host)),
    ...leaving.map((host) => change(`remove-${kindOf(host)}`, host, "drain and clean")),
  ];
  return { stages, changes };
}

function finishingWork(intent: Intent, recipe: Recipe, observed: Observed, staying: Host[], final: Topology): Work {
  const { each, once } = stagesFor(recipe, final);
  const isUnsettled = (host: Host): boolean => {
    const node = observed.hosts.get(host.address)?.node;
    return node !== undefined && !isSettled(node, host);
  };
  const relabelled = intent.exact ? staying.filter(isUnsettled) : [];
  const saved = observed.live?.state?.registryHosts;
  const saves = saved?.toSorted().join() !== final.registryHosts.toSorted().join();
  return {
    stages: [...each("node-settings", relabelled), ...(saves ? once("save-state", { barrier: true }) : [])],
    changes: [
      ...relabelled.map((host) => change("relabel", host)),
      ...(saves && saved ? [change("save-state", undefined, "the registry's hosts")] : []),
    ],
  };
}

function warnOfSilentMembers({ staying }: SortedHosts, findings: Findings): void {
  for (const { address, observation } of staying) {
    const cause = observation?.unreachable ?? observation?.error;
    if (!cause) continue;
    const next = "once it is back, `slipway apply` brings it up to date";
    findings.warn({ code: "MEMBER_UNREACHABLE", host: address, message: cause.message, next });
  }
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
  if (intent.problems.length === 0) checkRemovals(intent, observed, sorted, findings);
  checkFileIsCurrent(intent, sorted, findings);
  if (intent.recipe && observed.live?.state) checkSettings(intent.recipe, observed.live.state, findings);
  if (observed.live && !observed.live.state && intent.workflow === "scale-up") {
    const message = "the cluster's install has not finished";
    findings.refuse({ code: "INSTALL_UNFINISHED", message, next: "finish it with `slipway apply -f FILE`" });
  }
  warnOfSilentMembers(sorted, findings);
  findings.throwIfAny();

  const recipe = required(intent.recipe, "the recipe");
  const shapes = shapesOf(recipe, observed, hosts);
  const main = sequence(recipe, observed, hosts, shapes);
  const finishing = finishingWork(intent, recipe, observed, hosts.staying, shapes.final);
  const bare = hosts.joining.filter(({ address }) => !observed.hosts.get(address)?.observation?.facts?.owner);
  const everyHost = [...[...observed.hosts.values()].map((host) => asPlanHost(host, false)), ...hosts.staying];
  const plan = {
    clusterId,
    changes: [...main.changes, ...finishing.changes],
    warnings: findings.warnings,
    hosts: Object.fromEntries([...everyHost, ...hosts.joining].map((host) => [host.address, host])),
    stages: [...main.stages, ...finishing.stages],
    rollback: rollBackHost(recipe, shapes.grown, bare),
    revertibleHosts: bare.map(({ address }) => address),
    leavingHosts: [...sorted.dead.filter((host) => !sorted.joining.includes(host)), ...sorted.leaving].map(
      ({ address }) => address,
    ),
  };
  const recorded = [...observed.hosts.values()].filter((host) => host.known || host.node?.record);
  const hostsToRecord = recorded.filter((host) => !sorted.gone.includes(host)).map(({ spec }) => spec);
  return { plan, recipe, hostsToRecord };
}
