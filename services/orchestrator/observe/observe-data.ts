import { surveyStorage, surveyVolumes } from "../../../lib/link/calls.js";
import { callService } from "../../../lib/link/link-call.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Intent } from "../intent/intent.js";
import { installationOf } from "../operations/cluster-lock.js";
import type { Observed, SeenHost } from "./observed.js";
import type { Observer } from "./observer.js";

/** The Nodes that the request would remove. */
function unwantedNodes(intent: Intent, { hosts }: Observed): string[] {
  if (intent.workflow !== "apply" && intent.workflow !== "scale-down") return [];
  const listed = new Set([...intent.listed, ...(intent.spares ?? [])].map(({ address }) => address));
  const isUnwanted = ({ address }: SeenHost): boolean =>
    intent.unwanted.some((host) => host.address === address) || (intent.exact && !listed.has(address));
  return [...hosts.values()].flatMap((host) =>
    host.node && (host.known || host.node.record) && isUnwanted(host) ? host.node.name : [],
  );
}

/** The data that the request would move or lose. */
export async function observeData(
  context: ServiceContext,
  intent: Intent,
  { observed, gateways }: Observer,
): Promise<void> {
  const { spec, storage, problems } = intent;
  const nodes = unwantedNodes(intent, observed);
  if (problems.length > 0 || !(storage || nodes.length > 0) || !(observed.live || storage?.access.kubeconfig)) return;
  const holder = `${await installationOf(context)}/${spec.name}`;
  if (storage)
    observed.storage = await callService(context, spec.agentPool, surveyStorage, { ...storage, gateways, holder });
  else observed.volumes = await callService(context, spec.agentPool, surveyVolumes, { nodes, gateways, holder });
}
