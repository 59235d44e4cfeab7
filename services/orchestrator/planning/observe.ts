import { endpointsDigest } from "../../../lib/cluster/endpoints.js";
import { isMaster, isSpare } from "../../../lib/cluster/node-settings.js";
import { SPARE_HOSTS } from "../../../lib/cluster/rollout-policy.js";
import { surveyMachines } from "../../../lib/service/calls.js";
import { callService } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { type Intent, isListedSpare, policyFor, type Workflow } from "../cluster/desired-cluster.js";
import { outdatedFiles, renderAhead } from "../cluster/file-digests.js";
import type { Observed, SeenHost } from "../cluster/observed.js";
import { Observer } from "../cluster/observer.js";
import { probeHosts } from "../cluster/preflight/probe-hosts.js";
import { selectHosts } from "../cluster/select-hosts.js";
import { observeData } from "../workflows/reconcile/data-on-hosts.js";
import { observeLeaving } from "../workflows/reconcile/reconciliation.js";
import { isRolloutDue } from "../workflows/rollout/differences.js";
import { providerOf } from "../workflows/surge/extra-capacity.js";
import { addressesOf } from "./draft.js";

const WHOLE_CLUSTER: Workflow[] = ["delete", "restore", "cert-renew", "adopt", "maintain"];
const ADDS_HOSTS: Workflow[] = ["apply", "scale-up", "restore"];
const SURGES: Workflow[] = ["surge-up", "surge-down"];

/** The hosts whose own state the plan depends on. Adding one worker to a thousand logs in to few of them. */
export function mattersTo(intent: Intent, observed: Observed): (host: SeenHost) => boolean {
  const { hosts, live } = observed;
  const listed = new Set(intent.listed.map(({ address }) => address));
  const unwanted = new Set(intent.unwanted.map(({ address }) => address));
  const isIdle = (host: SeenHost): boolean =>
    isListedSpare(intent, host) && !listed.has(host.address) && intent.workflow !== "delete";
  const isOurs = (host: SeenHost): boolean => (host.known && !isIdle(host)) || host.node?.record !== undefined;
  // A firewall lists the members, so it changes whenever one joins or leaves.
  const hasFirewall = ({ node }: SeenHost): boolean => Boolean(node?.record?.hasFirewall);
  if (SURGES.includes(intent.workflow))
    return (host) => Boolean(host.node?.controlPlane) || isSpare(host.node?.record ?? host.spec) || hasFirewall(host);
  if (isRolloutDue(intent, observed)) return (host) => isOurs(host) || isIdle(host);
  if (intent.copy) {
    const chosen = new Set(addressesOf(selectHosts(intent.spec.hosts, intent.selection)));
    return ({ address, spec }) => chosen.has(address) || isMaster(spec);
  }
  if (intent.workflow === "launch-apps" || intent.storage) return ({ node }) => Boolean(node?.controlPlane);
  if (WHOLE_CLUSTER.includes(intent.workflow) || !live?.state) return isOurs;

  const mayChange = ({ address, node }: SeenHost): boolean =>
    listed.has(address) ? !node?.record || !node.ready : intent.exact || unwanted.has(address);
  const runsControlPlane = ({ spec, node }: SeenHost): boolean => isMaster(spec) || Boolean(node?.controlPlane);
  const all = [...hosts.values()];
  const joinsOrLeaves = (host: SeenHost): boolean =>
    isOurs(host) && !isIdle(host) && listed.has(host.address) !== (host.node?.record !== undefined);
  // With nobody to add or remove, the point is to find what needs mending.
  if (intent.exact && !all.some(joinsOrLeaves)) return isOurs;
  const mastersMayChange = all.some((host) => isOurs(host) && runsControlPlane(host) && mayChange(host));
  const masters = all.filter(({ node }) => node?.controlPlane).map(({ address }) => address);
  const { registryHosts } = live.state;
  const endpoints = endpointsDigest(masters, registryHosts, intent.spec.hostAliases);
  const { ha, external } = intent.spec.registry ?? {};
  const replicasMayChange = !external && registryHosts.length !== (ha ? masters.length : 1);
  const isStale = ({ node }: SeenHost): boolean =>
    node?.record !== undefined && (mastersMayChange || replicasMayChange || node.record.endpoints !== endpoints);
  const outdated = outdatedFiles(intent, observed).addresses;
  return (host) =>
    isOurs(host) &&
    (runsControlPlane(host) || mayChange(host) || isStale(host) || outdated.has(host.address) || hasFirewall(host));
}

export async function observeFor(context: ServiceContext, intent: Intent): Promise<Observed> {
  await renderAhead(context, intent);
  const observer = new Observer(context, intent.spec);
  observer.observed.adopting = intent.workflow === "adopt";
  // What a restore is to replace has no say in it, and may take long to say nothing.
  // A copy may be what is to mend the API.
  await (intent.workflow === "restore" || intent.copy ? observer.addKnownHosts() : observer.findCluster());
  for (const address of intent.backup?.manifest.masters ?? []) await observer.addUnlisted(address, "master");
  for (const host of intent.unwanted) await observer.addIfBarred(host);
  await observer.lookAt(mattersTo(intent, observer.observed));
  if (intent.workflow !== "delete" && !intent.copy) await observer.lookAtReplicas();
  const { observed, gateways } = observer;
  const rollsOut = isRolloutDue(intent, observed);
  const { surge } = policyFor(intent);
  if (
    (rollsOut || SURGES.includes(intent.workflow)) &&
    (observed.live || surge.kubeconfig) &&
    intent.problems.length === 0
  )
    observed.machines = await callService(context, intent.spec.agentPool, surveyMachines, { gateways, surge });
  await Promise.all([observeLeaving(context, intent, observer), observeData(context, intent, observer)]);
  const borrows = (rollsOut || intent.workflow === "surge-up") && providerOf(intent, observed) === SPARE_HOSTS;
  const joining = [
    ...(ADDS_HOSTS.includes(intent.workflow) ? intent.listed : []),
    ...((borrows && intent.spares) || []),
  ];
  await probeHosts(context, intent, observed, { joining, staging: rollsOut || intent.workflow === "adopt" });
  return observed;
}
