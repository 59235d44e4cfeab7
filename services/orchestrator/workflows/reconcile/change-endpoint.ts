import { apiServerNames, namesMissingFrom } from "../../../../lib/cluster/certificates.js";
import { controlPlaneDigest } from "../../../../lib/cluster/digests.js";
import {
  canChangeEndpoint,
  ENDPOINT_FALLBACK,
  type EndpointChange,
  endpointSettingOf,
  hostOfEndpoint,
  urlOfEndpoint,
  wantedEndpoint,
  withEndpointOf,
} from "../../../../lib/cluster/endpoint-change.js";
import { API_NAME, API_SERVER_PORT } from "../../../../lib/cluster/endpoints.js";
import { batchSize } from "../../../../lib/cluster/rollout-policy.js";
import type { LiveCluster, Node, Problem, Recipe, Stage, Topology } from "../../../../lib/contracts/types.js";
import { problem, required } from "../../../../lib/errors.js";
import { hostPort } from "../../../../lib/network.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { type DesiredCluster, policyFor } from "../../cluster/desired-cluster.js";
import { Findings } from "../../cluster/findings.js";
import {
  addressesOf,
  certificateOf,
  factsOf,
  gatewaysOf,
  hasUnhealthyEtcd,
  isIntact,
  liveSettingsOf,
  type Observed,
  type SeenHost,
} from "../../cluster/observed.js";
import { renewOneByOne } from "../../planning/add-hosts.js";
import { batchesOfNodes, change, type Draft, hostAsItIs, type Work } from "../../planning/draft.js";
import { ALONE, NO_CLUSTER, stagesFor, VITAL } from "../../planning/stage.js";
import { type Reconciliation, rollsOut } from "./reconciliation.js";

/** Only an edit of the setting asks for a change, so an adopted cluster keeps an endpoint that its file does not name. */
function changeDue(recipe: Recipe, live: LiveCluster): EndpointChange | undefined {
  if (!live.state || !live.clusterConfiguration) return undefined;
  const running = String(liveSettingsOf(live).controlPlaneEndpoint ?? "");
  const unfinished = live.state.settings[ENDPOINT_FALLBACK];
  const [setting, endpoint] = [endpointSettingOf(recipe), wantedEndpoint(recipe)];
  if (setting === endpointSettingOf(live.state))
    return unfinished ? { endpoint: unfinished, fallback: unfinished } : undefined;
  if (!unfinished && (setting === running || !canChangeEndpoint(recipe, running))) return undefined;
  // The nodes of a cluster that kubeadm made without an endpoint call its only master.
  const onlyMaster = hostPort(live.nodes.find(({ controlPlane }) => controlPlane)?.address ?? "", API_SERVER_PORT);
  return { endpoint, fallback: unfinished ?? (running || onlyMaster) };
}

const lacksName = (host: SeenHost, endpoint: string): boolean => {
  const names = certificateOf(host, "apiserver")?.names;
  // A master that moves gets its new address into its certificate with the move.
  return names !== undefined && namesMissingFrom([...names, host.address], [hostOfEndpoint(endpoint)]).length > 0;
};

/** The runbook that gives the members another endpoint. No node depends on it before every node has reached it. */
export function endpointWork(
  goal: DesiredCluster,
  topology: Topology,
  members: SeenHost[],
  { endpoint }: EndpointChange,
  savedNames: string[],
): Work {
  const recipe = required(goal.recipe, "the recipe");
  const { each, once } = stagesFor(recipe, topology);
  const hosts = members.map(hostAsItIs);
  const toRenew = members.filter((host) => lacksName(host, endpoint)).map(hostAsItIs);
  const name = hostOfEndpoint(endpoint);
  const naming = (stage: Stage): Stage => ({ ...stage, inputs: INPUT.certificateNames.write([...savedNames, name]) });
  const renewal = [
    // An endpoint that leads nowhere is found out before any control plane restarts for it.
    ...each("check-endpoint", hosts, { ...ALONE, inputs: INPUT.endpointLacksName.write(true) }),
    ...[...once("save-certificate-settings", ALONE), ...renewOneByOne(recipe, topology, toRenew)].map(naming),
  ];
  const batches = batchesOfNodes(hosts, batchSize(policyFor(goal), hosts.length - topology.masters.length));
  const stages = [
    each("host-aliases", hosts, VITAL),
    each("api-proxy", name === API_NAME ? hosts : [], { ...VITAL, inputs: INPUT.apiEndpoint.write(endpoint) }),
    toRenew.length > 0 ? renewal : [],
    each("check-endpoint", hosts, ALONE),
    once("begin-endpoint-change", ALONE),
    batches.flatMap((batch) => each("switch-endpoint", batch, ALONE)),
    once("end-endpoint-change", ALONE),
  ].flat();
  const changes = [
    change("change-endpoint", undefined, `to ${endpoint}, once every node has reached the API servers there`),
    ...toRenew.map((host) => change("renew-certificates", host, `to add ${name}`)),
    ...hosts.map((host) => change("switch-endpoint", host, "the kubelet and kube-proxy restart; pods keep running")),
  ];
  return { stages, changes };
}

/** The cluster as it will be once it has the endpoint, so that the rest is planned as usual. */
function afterChange(recipe: Recipe, observed: Observed, live: LiveCluster, { endpoint }: EndpointChange): Observed {
  const state = withEndpointOf(recipe, required(live.state, "the cluster's state"));
  const settled = { ...recipe, kubeadmDocuments: state.kubeadmDocuments };
  const withDigest = ({ record, ...node }: Node): Node => ({
    ...node,
    record: record && { ...record, controlPlane: controlPlaneDigest(settled, record) },
  });
  const addedNames = [...apiServerNames(recipe), ...(live.apiServerNames ?? []), hostOfEndpoint(endpoint)];
  const switched = (host: SeenHost): SeenHost => {
    const [facts, node] = [factsOf(host), host.node && withDigest(host.node)];
    if (!facts || !host.observation || !lacksName(host, endpoint)) return { ...host, node };
    const certificates = facts.certificates.map((each) =>
      each.name === "apiserver" ? { ...each, names: [...each.names, ...addedNames] } : each,
    );
    return { ...host, node, observation: { ...host.observation, facts: { ...facts, certificates } } };
  };
  const clusterConfiguration = JSON.stringify({ ...liveSettingsOf(live), controlPlaneEndpoint: endpoint });
  return {
    ...observed,
    hosts: new Map([...observed.hosts].map(([address, host]) => [address, switched(host)])),
    live: { ...live, state, clusterConfiguration, nodes: live.nodes.map(withDigest) },
  };
}

/** A node that missed the change would be cut off once the former endpoint goes. */
function checkMembers(
  goal: Reconciliation,
  observed: Observed,
  members: SeenHost[],
  returning: SeenHost[],
  findings: Findings,
): void {
  const listed = new Set(addressesOf(goal.listed));
  const refuse = (code: string, { address }: SeenHost, reason: string, next: string): void =>
    findings.refuse({ code, host: address, message: `controlPlaneEndpoint cannot change while ${reason}`, next });
  for (const host of observed.hosts.values())
    if (host.node?.record && listed.has(host.address) && !factsOf(host))
      refuse("MEMBER_UNREACHABLE", host, "this host does not answer", "bring the host back, or remove it");
  const separately = "first apply the file with the endpoint that the cluster has";
  for (const host of returning.filter((each) => factsOf(each)?.hasAdminConfig))
    refuse("ROLE_CHANGED", host, "this master becomes a worker", "make the two changes one after the other");
  // An unfinished change may be the very cause of a fault, and no other plan is made until it has ended.
  if (observed.live?.state?.settings[ENDPOINT_FALLBACK]) return;
  for (const host of observed.hosts.values())
    if (hasUnhealthyEtcd(observed.live, host.address))
      refuse("CLUSTER_UNHEALTHY", host, "this master's etcd member is unhealthy", separately);
  for (const host of members.filter((each) => factsOf(each)?.brokenParts.length))
    refuse("CLUSTER_UNHEALTHY", host, `this host lacks ${factsOf(host)?.brokenParts.join(", ")}`, separately);
}

const formerEndpointWarning = (former: string): Problem =>
  problem({
    code: "FORMER_ENDPOINT",
    message: `kubeconfigs that were handed out, apps that name ${urlOfEndpoint(former)} and nodes that Slipway did not join keep calling it`,
    next: "give them the new endpoint before you retire the former one",
  });

/** Plans like `planRest`, but first gives the cluster the file's controlPlaneEndpoint, if that was edited. */
export function planWithEndpoint(
  goal: Reconciliation,
  observed: Observed,
  planRest: (observed: Observed) => Draft,
): Draft {
  const [{ recipe }, { live }] = [goal, observed];
  const due = recipe && live && changeDue(recipe, live);
  if (!recipe || !live?.state || !due) return planRest(observed);
  const after = afterChange(recipe, observed, live, due);
  // The rollout's own checks refuse a change of the endpoint.
  if (rollsOut(goal, after)) return planRest(observed);

  const draft = planRest(after);
  const { plan } = draft;
  const members = [...observed.hosts.values()].filter((host) => {
    const facts = factsOf(host);
    return host.node && facts?.owner?.clusterId === plan.clusterId && isIntact(facts);
  });
  const findings = new Findings(goal);
  checkMembers(goal, observed, members, draft.hostsReturning ?? [], findings);
  findings.throwIfAny();

  const masters = addressesOf(live.nodes.filter(({ controlPlane, address }) => controlPlane && address));
  const gateways = addressesOf(gatewaysOf(goal.spec.name, observed));
  const topology = { ...NO_CLUSTER, masters, gateways, registryHosts: live.state.registryHosts };
  const work = endpointWork(goal, topology, members, due, live.apiServerNames ?? []);
  const isRetired = due.endpoint !== due.fallback && hostOfEndpoint(due.fallback) !== API_NAME;
  return {
    ...draft,
    plan: {
      ...plan,
      stages: [...work.stages, ...plan.stages],
      changes: [...work.changes, ...plan.changes],
      warnings: [...plan.warnings, ...(isRetired ? [formerEndpointWarning(due.fallback)] : [])],
      inputs: { ...plan.inputs, ...INPUT.apiEndpoint.write(due.endpoint), ...INPUT.endpointChange.write(due) },
    },
  };
}
