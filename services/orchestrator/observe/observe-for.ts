import { endpointsDigest } from "../../../lib/cluster/endpoints.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Intent } from "../intent/intent.js";
import type { Observed, SeenHost } from "./observed.js";
import { Observer } from "./observer.js";

/** The hosts whose own state the plan depends on. Adding one worker to a thousand logs in to few of them. */
export function mattersTo(intent: Intent, { hosts, live }: Observed): (host: SeenHost) => boolean {
  const listed = new Set(intent.listed.map(({ address }) => address));
  const unwanted = new Set(intent.unwanted.map(({ address }) => address));
  const isOurs = ({ known, node }: SeenHost): boolean => known || node?.record !== undefined;
  if (intent.workflow === "delete" || !live?.state) return isOurs;

  const mayChange = ({ address, node }: SeenHost): boolean =>
    listed.has(address) ? !node?.record || !node.ready : intent.exact || unwanted.has(address);
  const runsControlPlane = ({ spec, node }: SeenHost): boolean => isMaster(spec) || Boolean(node?.controlPlane);
  const all = [...hosts.values()];
  const mastersMayChange = all.some((host) => isOurs(host) && runsControlPlane(host) && mayChange(host));
  const masters = all.filter(({ node }) => node?.controlPlane).map(({ address }) => address);
  const endpoints = endpointsDigest(masters, live.state.registryHosts, intent.spec.hostAliases);
  const isStale = ({ node }: SeenHost): boolean =>
    node?.record !== undefined && (mastersMayChange || node.record.endpoints !== endpoints);
  return (host) => isOurs(host) && (runsControlPlane(host) || mayChange(host) || isStale(host));
}

export async function observeFor(context: ServiceContext, intent: Intent): Promise<Observed> {
  const observer = new Observer(context, intent.spec);
  await observer.findCluster();
  await observer.lookAt(mattersTo(intent, observer.observed));
  return observer.observed;
}
