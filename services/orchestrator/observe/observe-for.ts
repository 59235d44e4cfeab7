import { endpointsDigest } from "../../../lib/cluster/endpoints.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Intent, Workflow } from "../intent/intent.js";
import { probeNewHosts } from "../preflight/probe-new-hosts.js";
import type { Observed, SeenHost } from "./observed.js";
import { Observer } from "./observer.js";
import { outdatedFiles } from "./outdated-files.js";

const WHOLE_CLUSTER: Workflow[] = ["delete", "restore", "cert-renew"];
const ADDS_HOSTS: Workflow[] = ["apply", "scale-up", "restore"];

/** The hosts whose own state the plan depends on. Adding one worker to a thousand logs in to few of them. */
export function mattersTo(intent: Intent, observed: Observed): (host: SeenHost) => boolean {
  const { hosts, live } = observed;
  const listed = new Set(intent.listed.map(({ address }) => address));
  const unwanted = new Set(intent.unwanted.map(({ address }) => address));
  const isOurs = ({ known, node }: SeenHost): boolean => known || node?.record !== undefined;
  if (intent.workflow === "launch-apps") return ({ node }) => Boolean(node?.controlPlane);
  if (WHOLE_CLUSTER.includes(intent.workflow) || !live?.state) return isOurs;

  const mayChange = ({ address, node }: SeenHost): boolean =>
    listed.has(address) ? !node?.record || !node.ready : intent.exact || unwanted.has(address);
  const runsControlPlane = ({ spec, node }: SeenHost): boolean => isMaster(spec) || Boolean(node?.controlPlane);
  const all = [...hosts.values()];
  const joinsOrLeaves = (host: SeenHost): boolean =>
    isOurs(host) && listed.has(host.address) !== (host.node?.record !== undefined);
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
    isOurs(host) && (runsControlPlane(host) || mayChange(host) || isStale(host) || outdated.has(host.address));
}

export async function observeFor(context: ServiceContext, intent: Intent): Promise<Observed> {
  const observer = new Observer(context, intent.spec);
  // What a restore is to replace has no say in it, and may take long to say nothing.
  await (intent.workflow === "restore" ? observer.addKnownHosts() : observer.findCluster());
  for (const address of intent.backup?.manifest.masters ?? []) await observer.addUnlisted(address, "master");
  for (const host of intent.unwanted) await observer.addIfBarred(host);
  await observer.lookAt(mattersTo(intent, observer.observed));
  if (intent.workflow !== "delete") await observer.lookAtReplicas();
  if (ADDS_HOSTS.includes(intent.workflow)) await probeNewHosts(context, intent, observer.observed);
  return observer.observed;
}
