import { API_SERVER_PORT } from "../../../../lib/cluster/endpoints.js";
import { isMaster } from "../../../../lib/cluster/node-settings.js";
import { tunnelRequestCodec } from "../../../../lib/contracts/codecs.js";
import { hasProblem } from "../../../../lib/errors.js";
import { surveyKubelets, tunnel } from "../../../../lib/service/calls.js";
import { callService } from "../../../../lib/service/link-calls.js";
import { openLink } from "../../../../lib/service/open-link.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import type { Intent } from "../../cluster/desired-cluster.js";
import { factsOf, type Observed, type SeenHost } from "../../cluster/observed.js";
import { asHost, type Observer } from "../../cluster/observer.js";

/** The hosts that an apply or a scale-down would remove. */
export function unwantedHosts(intent: Intent, { hosts }: Observed): SeenHost[] {
  if (intent.workflow !== "apply" && intent.workflow !== "scale-down") return [];
  const listed = new Set([...intent.listed, ...(intent.spares ?? [])].map(({ address }) => address));
  const isUnwanted = ({ address }: SeenHost): boolean =>
    intent.unwanted.some((host) => host.address === address) || (intent.exact && !listed.has(address));
  return [...hosts.values()].filter((host) => (host.known || host.node?.record) && isUnwanted(host));
}

/** A restore has no API to ask, so a host that it can reach tries the old masters' API servers. */
async function findServingMasters(context: ServiceContext, { spec }: Intent, { hosts }: Observed): Promise<void> {
  const masters = [...hosts.values()].filter((host) => isMaster(host.spec));
  const vantage = masters.find(factsOf);
  if (!vantage) return;
  const dial = async (master: SeenHost): Promise<void> => {
    const request = { host: asHost(vantage), address: master.address, port: API_SERVER_PORT };
    try {
      (await openLink(context, spec.agentPool, tunnel, tunnelRequestCodec.encode(request))).destroy();
      master.aliveWithoutSsh = true;
    } catch (error) {
      if (!hasProblem(error, "TUNNEL_FAILED")) throw error;
    }
  };
  await Promise.all(masters.filter((host) => !factsOf(host)).map(dial));
}

/** Tells which of the hosts that would go are alive, though SSH does not reach them or shows no mark on them. */
export async function observeLeaving(
  context: ServiceContext,
  intent: Intent,
  { observed, gateways }: Observer,
): Promise<void> {
  if (intent.problems.length > 0) return;
  if (intent.workflow === "restore") return findServingMasters(context, intent, observed);
  const { live } = observed;
  if (!live) return;
  const inDoubt = unwantedHosts(intent, observed).filter(
    (host) => host.observation && !host.observation.error && factsOf(host)?.owner?.cluster !== intent.spec.name,
  );
  for (const host of inDoubt)
    host.aliveWithoutSsh = live.etcdMembers.some(({ address, healthy }) => address === host.address && healthy);
  const nodes = inDoubt.flatMap(({ aliveWithoutSsh, node }) => (node && !aliveWithoutSsh ? node.name : []));
  if (nodes.length === 0) return;
  const { alive } = await callService(context, intent.spec.agentPool, surveyKubelets, { gateways, nodes });
  for (const host of inDoubt) host.aliveWithoutSsh ||= alive.includes(host.node?.name ?? "");
}
