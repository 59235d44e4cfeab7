// What the masters see of an external etcd, and what that means for `status` and for plans.

import { credentialsOf, externalEtcdOf } from "../../../lib/cluster/external-etcd.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { EtcdEndpoint, ExternalEtcdView, Problem } from "../../../lib/contracts/types.js";
import { asError, type ProblemFields } from "../../../lib/errors.js";
import { givenFiles } from "../../../lib/hosts/settings/wanted-settings.js";
import { viewExternalEtcd } from "../../../lib/service/calls.js";
import type { DesiredCluster } from "./desired-cluster.js";
import { factsOf, gatewaysOf, type Observed, type SeenHost } from "./observed.js";
import { asHost, type Observer } from "./observer.js";

/** Has each master, and each host that is to become one, call the endpoints that the recipe names. */
export async function observeExternalEtcd({ recipe, spec }: DesiredCluster, observer: Observer): Promise<void> {
  const { observed } = observer;
  const etcd = recipe && externalEtcdOf(recipe);
  if (!recipe || !etcd) return;
  const gateways = gatewaysOf(spec.name, observed);
  const look = async (host: SeenHost): Promise<ExternalEtcdView[]> => {
    if (factsOf(host)?.missingTools.length !== 0 || !(isMaster(host.spec) || gateways.includes(host))) return [];
    const query = {
      master: asHost(host),
      etcd,
      givenFiles: givenFiles(recipe, host.address, credentialsOf(etcd)),
      // A host gets the aliases in its /etc/hosts only as it joins.
      aliases: factsOf(host)?.joined ? [] : recipe.hostAliases,
      inspectsData: gateways.length === 0,
    };
    return [await observer.ask(viewExternalEtcd, query)];
  };
  observed.externalEtcd = (await Promise.all([...observed.hosts.values()].map(look))).flat();
  // A lost etcd is the likely cause of a lost API, so it is named first.
  if (observed.apiProblems.length > 0) observed.apiProblems.unshift(...externalEtcdProblems(observed));
}

export const isServed = ({ endpoints }: ExternalEtcdView): boolean => endpoints.some(({ healthy }) => healthy);

/** Returns each endpoint once. It is healthy if it serves any master. */
export function endpointsSeen({ externalEtcd: views = [] }: Observed): EtcdEndpoint[] {
  const best = new Map<string, EtcdEndpoint>();
  for (const endpoint of views.flatMap(({ endpoints }) => endpoints))
    if (!best.get(endpoint.url)?.healthy) best.set(endpoint.url, endpoint);
  return [...best.values()];
}

/** The endpoints that serve no master. */
export function downEndpoints(observed: Observed): ProblemFields[] {
  return endpointsSeen(observed)
    .filter(({ healthy }) => !healthy)
    .map(({ url, error }) => ({
      code: "ETCD_ENDPOINT_DOWN",
      message: `the external etcd at ${url} serves no master: ${error}`,
      next: "Slipway does not run this etcd; bring that member back, or correct etcd.external and its files",
    }));
}

/** What keeps this master, and not the others, from etcd. */
export function faultsOfMaster(
  observed: Observed,
  { master: host, missingFiles, endpoints }: ExternalEtcdView,
): ProblemFields[] {
  const working = endpointsSeen(observed).flatMap(({ url, healthy }) => (healthy ? url : []));
  return [
    ...missingFiles.map((path) => ({
      code: "ETCD_FILE_MISSING",
      host,
      message: `etcd.external names ${path}, which is missing or empty on this master`,
      next: "give it in spec.hostConfig.files, from where it goes to every master and to no worker, or put it there yourself",
    })),
    ...endpoints
      .filter(({ url, healthy }) => !healthy && working.includes(url))
      .map(({ url, error }) => ({
        code: "ETCD_UNREACHABLE",
        host,
        message: `the external etcd at ${url} serves other masters, but not this one: ${error}`,
        next: "check the firewalls between them, and this master's client certificate",
      })),
  ];
}

export function raisedAlarms(observed: Observed): ProblemFields[] {
  return endpointsSeen(observed).flatMap(({ url, status }) =>
    (status?.alarms ?? []).map((alarm) => ({
      code: alarm === "NOSPACE" ? "ETCD_NO_SPACE" : "ETCD_CORRUPT",
      message: `the external etcd at ${url} has raised the alarm ${alarm}, and takes no writes`,
      next: "Slipway does not run this etcd; remove the cause with etcdctl, then run `etcdctl alarm disarm`",
    })),
  );
}

export function externalEtcdProblems(observed: Observed): Problem[] {
  const ofMasters = (observed.externalEtcd ?? []).flatMap((view) => faultsOfMaster(observed, view));
  return [...downEndpoints(observed), ...raisedAlarms(observed), ...ofMasters].map(asError);
}
