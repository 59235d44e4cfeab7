import { isMaster } from "../../../../lib/cluster/node-settings.js";
import type { Change, Host, Recipe, Stage, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/format-version.js";
import { INPUTS } from "../../../../lib/steps/inputs.js";
import type { Intent } from "../../cluster/desired-cluster.js";
import { Findings } from "../../cluster/findings.js";
import { findMoves, type Move } from "../../cluster/moved-hosts.js";
import { factsOf, gatewaysOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { identifyCluster } from "../../planning/check-cluster.js";
import { addressesOf, change, type Draft } from "../../planning/draft.js";
import { NetworkProof } from "../../planning/network-proof.js";
import { maySetTimers } from "../../planning/snapshot-timers.js";
import { ALONE, NO_CLUSTER, type Rules, stagesFor } from "../../planning/stage.js";
import { checkSettingsOnMasters } from "../cert-renew.js";
import { planChange } from "./plan-change.js";
import { asPlanHost } from "./sort-hosts.js";

const NETWORK_PODS = "the kubelet and the DaemonSets' pods on the host's network restart";

/** The moves that this request carries out. An address that the file still lists is not one to leave. */
export function movesDue(intent: Intent, observed: Observed): Move[] {
  if (intent.workflow !== "apply") return [];
  const listed = new Set(addressesOf(intent.listed));
  const moves = findMoves(intent.spec.name, observed).filter(
    ({ host, former, isInPlace }) => isInPlace && listed.has(host.address) && !listed.has(former),
  );
  return observed.live || moves.some(({ facts }) => facts.hasAdminConfig) ? moves : [];
}

/** The request and the cluster as they will be once the nodes have moved, so that the rest is planned as usual. */
export function afterMoves(intent: Intent, observed: Observed, moves: Move[]): [Intent, Observed] {
  if (moves.length === 0) return [intent, observed];
  const next = new Map(moves.map(({ former, host }) => [former, host.address]));
  const nodes = observed.live?.nodes.map((node) => ({ ...node, address: next.get(node.address) ?? node.address }));
  const withItsNode = (host: SeenHost): SeenHost =>
    moves.some((move) => move.host === host)
      ? { ...host, node: nodes?.find(({ address }) => address === host.address) }
      : host;
  const hosts = [...observed.hosts.values()].filter(({ address }) => !next.has(address)).map(withItsNode);
  return [
    { ...intent, spec: { ...intent.spec, hosts: intent.spec.hosts.filter(({ address }) => !next.has(address)) } },
    {
      ...observed,
      hosts: new Map(hosts.map((host) => [host.address, host])),
      live: observed.live && { ...observed.live, nodes: nodes ?? [] },
    },
  ];
}

function describeMove({ host, former, facts }: Move): Change {
  const controlPlane = facts.hasAdminConfig ? "its control plane gets new certificates and restarts; " : "";
  return change("move-node", host, `from ${former}, with its Node and data; ${controlPlane}${NETWORK_PODS}`);
}

function moveRules(moves: Move[]): Rules {
  const formerAddresses = Object.fromEntries(moves.map(({ host, former }) => [host.address, former]));
  return { inputs: { [INPUTS.formerAddresses]: JSON.stringify(formerAddresses) } };
}

/** On a host with no name server, CoreDNS has the host's own address for one. */
function restartDns(recipe: Recipe, topology: Topology, moves: Move[]): { stages: Stage[]; changes: Change[] } {
  const hosts = moves.filter(
    ({ facts: { network } }) =>
      network?.runsCoredns && network.nameServers.length + network.borrowedNameServers.length === 0,
  );
  return {
    stages: hosts.length > 0 ? stagesFor(recipe, topology).once("restart-dns", { barrier: true }) : [],
    changes: hosts.map(({ host }) => change("restart-dns", host, "its pod here asks the host's former address")),
  };
}

/** The workers move first, and then the plan goes on as if they always had these addresses. */
function planWorkerMoves(intent: Intent, observed: Observed, moves: Move[]): Draft {
  const draft = planChange(intent, observed);
  const { plan, recipe } = draft;
  const members = [...observed.hosts.values()].flatMap(
    ({ address, node }) => (node?.record && plan.hosts[address]) || [],
  );
  const workers = members.filter(({ address }) => moves.some(({ host }) => host.address === address));
  const before = { ...NO_CLUSTER, gateways: addressesOf(gatewaysOf(recipe.cluster, observed)) };
  const after = plan.stages.findLast(({ topology }) => topology?.gateways.length)?.topology ?? before;
  const { each } = stagesFor(recipe, before);
  const staying = members.filter(({ address }) => !plan.leavingHosts.includes(address));
  const proof = new NetworkProof(intent, recipe, observed, staying);
  const moving = [
    ...each("host-aliases", workers),
    ...each("move-node", workers, { ...moveRules(moves), ...ALONE }),
    ...each("node-settings", workers),
    ...each("node-ready", workers),
  ];
  const dns = restartDns(recipe, before, moves);
  const stages = [...proof.after({ stages: moving, changes: [] }).stages, ...dns.stages, ...plan.stages];
  const changes = [...moves.map(describeMove), ...dns.changes, ...plan.changes];
  return { ...draft, plan: { ...plan, stages: [...stages, ...proof.prove(after).stages], changes } };
}

/** The nodes' proxies come first, since even the master's own kubelet reaches the API through one. */
function moveMaster(recipe: Recipe, topology: Topology, members: Host[], listed: Host[], rules: Rules): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  const [master, workers] = [members.filter(isMaster), members.filter((host) => !isMaster(host))];
  return [
    once("registry-authority"),
    each("host-aliases", members),
    each("registry", recipe.registry?.external ? [] : master, { vital: true, waitFor: ["registry-authority"] }),
    each("registry-client", members, { waitFor: ["registry-authority"] }),
    each("api-proxy", members),
    each("move-node", master, { ...rules, ...ALONE }),
    once("save-state", { barrier: true }),
    each("move-node", workers, rules),
    // Only the cluster knows the labels of a worker that the file does not list.
    each("node-settings", listed),
    each("node-ready", members),
  ].flat();
}

/** Goes by the hosts alone, since the API is down until its only master has moved. */
function planMasterMove(intent: Intent, observed: Observed, moves: Move[], { host: master, facts }: Move): Draft {
  const findings = new Findings(intent);
  const clusterId = identifyCluster(intent, observed, findings);
  if (intent.recipe) checkSettingsOnMasters(intent.recipe, [master], findings);
  const seen = [...observed.hosts.values()];
  const isMember = (host: SeenHost): boolean =>
    factsOf(host)?.owner?.clusterId === clusterId && factsOf(host)?.joined === true;
  for (const { address, observation } of seen) {
    const cause = observation?.unreachable ?? observation?.error;
    const next = "once it is back, `slipway apply` tells it the master's new address";
    if (cause) findings.warn({ code: "MEMBER_UNREACHABLE", host: address, message: cause.message, next });
  }
  findings.warn({
    code: "MOVE_ONLY",
    message:
      "the cluster cannot be read until its master has moved, so this plan leaves out any other change in the file",
    next: "if the file has other changes, apply it once more afterwards",
  });
  findings.throwIfAny();

  const recipe = required(intent.recipe, "the recipe");
  const planned = (host: SeenHost): Host => ({
    ...asPlanHost(host, true),
    nodeName: factsOf(host)?.network?.pinnedName ?? "",
  });
  const members = seen.filter(isMember).map(planned);
  const listed = members.filter(({ address }) => addressesOf(intent.listed).includes(address));
  const own = [master.address];
  const replicas = recipe.registry?.external ? [] : own;
  const topology = { masters: own, gateways: own, registryHosts: replicas, registrySources: replicas };
  const proof = new NetworkProof(intent, recipe, observed, members);
  const moving = moveMaster(recipe, topology, members, listed, moveRules(moves));
  // The timer's script holds the master's address.
  const timers =
    facts.snapshotTimer && recipe.snapshots && maySetTimers(recipe, observed) ? members.filter(isMaster) : [];
  const dns = restartDns(recipe, topology, moves);
  const unmoved = members.filter(({ address }) => !moves.some(({ host }) => host.address === address));
  const plan = {
    clusterId,
    changes: [
      ...moves.map(describeMove),
      ...unmoved.map((host) => change("reconnect", host, `to the master's new address; ${NETWORK_PODS}`)),
      ...dns.changes,
    ],
    warnings: findings.warnings,
    hosts: Object.fromEntries(seen.map((host) => [host.address, planned(host)])),
    stages: [
      ...proof.after({ stages: moving, changes: [] }).stages,
      ...stagesFor(recipe, NO_CLUSTER).each("snapshot-timer", timers),
      ...dns.stages,
      ...proof.prove(topology).stages,
    ],
    inputs: { [INPUTS.apiEndpoint]: facts.network?.apiEndpoint ?? "" },
    ...{ rollback: [], revertibleHosts: [], leavingHosts: [] },
  };
  return { plan, recipe, hostsToRecord: seen.filter(({ known }) => known).map(({ spec }) => spec) };
}

/** An `apply` whose file has new addresses for some nodes. The request and the cluster are those of `afterMoves`. */
export function planMove(intent: Intent, observed: Observed, moves: Move[]): Draft {
  const ofMaster = moves.find(({ facts }) => facts.hasAdminConfig);
  return ofMaster ? planMasterMove(intent, observed, moves, ofMaster) : planWorkerMoves(intent, observed, moves);
}
