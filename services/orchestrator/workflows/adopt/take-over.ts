import {
  ENDPOINT_FALLBACK,
  endpointSettingOf,
  hostOfEndpoint,
  wantedEndpoint,
} from "../../../../lib/cluster/endpoint-change.js";
import {
  API_NAME,
  API_PROXY_PORT,
  apiEndpoint,
  DEFAULT_REGISTRY_ADDRESS,
  registryAddress,
} from "../../../../lib/cluster/endpoints.js";
import { namesMaster } from "../../../../lib/cluster/pinned-arguments.js";
import type { LiveCluster, Plan, Predecessor, Recipe, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { isLoopback } from "../../../../lib/network.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import type { DesiredCluster } from "../../cluster/desired-cluster.js";
import type { Findings } from "../../cluster/findings.js";
import { factsOf, liveSettingsOf, type SeenHost } from "../../cluster/observed.js";
import { change, hostAsListed, inOrder, type Work } from "../../planning/draft.js";
import { ALONE, stagesFor } from "../../planning/stage.js";
import { endpointWork } from "../reconcile/change-endpoint.js";

// What an adoption takes over from the earlier installer: its registry, its way to the API, and its containerd.

const predecessorOf = (host: SeenHost): Partial<Predecessor> => factsOf(host)?.predecessor ?? {};
const hasBalancer = (host: SeenHost): boolean => Boolean(predecessorOf(host).balancers?.length);

/** A change of the endpoint moves these two, so they do not keep a balancer in use. */
const SWITCHED_CLIENTS: string[] = ["kubelet", "kube-proxy"];

/** Names the earlier tool in a plan. */
export function originOf(host: SeenHost): string {
  const { tool } = predecessorOf(host);
  return tool ? `, from ${tool}` : "";
}

/** Returns the hosts whose registry gives way to a replica of Slipway's. sealer's own image goes on running sealer's. */
export const withOldRegistry = (recipe: Recipe, hosts: SeenHost[]): SeenHost[] =>
  recipe.hasOptionalScripts && !recipe.registry?.external
    ? hosts.filter((host) => predecessorOf(host).registryFolder)
    : [];

export function checkOldRegistry(recipe: Recipe, host: SeenHost, replicas: string[], findings: Findings): void {
  const registry = required(recipe.registry, "the registry");
  const { registryName = "", registryHasLogin } = predecessorOf(host);
  const refuse = (message: string, next: string): void =>
    findings.refuse({ code: "CANNOT_ADOPT", host: host.address, message, next });
  const oldAddress = registryAddress({ ...registry, domain: registryName });
  const isAlias = oldAddress === DEFAULT_REGISTRY_ADDRESS && recipe.containerRuntime === "containerd";
  if (registryName !== registry.domain && !isAlias)
    refuse(
      `pods name the registry ${registryName}, which would stop answering`,
      `set spec.registry.localRegistry.domain to ${registryName}`,
    );
  if (!factsOf(host)?.owner && !factsOf(host)?.listeningPorts.includes(registry.port))
    refuse(
      `the earlier registry does not listen on port ${registry.port}`,
      "start it, or set spec.registry.localRegistry.port to its port",
    );
  if (registryHasLogin && !registry.username)
    refuse(
      "the earlier registry asks for a login, and the file's would ask for none",
      "give spec.registry.localRegistry a username and a password",
    );
  if (!replicas.includes(host.address))
    refuse(
      "the earlier registry runs on this host, which is to have no replica",
      "let spec.registry.localRegistry.ha be true; on a worker, first move that registry to a master",
    );
}

/** containerd restarts on one host at a time, so that a configuration that it refuses stops the plan early. */
export function fitContainerds(recipe: Recipe, topology: Topology, hosts: SeenHost[]): Work {
  const unfit = hosts.filter(
    (host) => recipe.containerRuntime === "containerd" && predecessorOf(host).hasUnfitContainerd,
  );
  const { each } = stagesFor(recipe, topology);
  const all = unfit.map(hostAsListed);
  const detail = "it restarts, to read /etc/containerd/certs.d, where its mirrors move; containers keep running";
  return {
    stages: [...each("fit-containerd", all.slice(0, 1), ALONE), ...each("fit-containerd", all.slice(1), ALONE)],
    changes: all.map((host) => change("fit-containerd", host, detail)),
  };
}

/** Whether the nodes reach the API by a way that only the earlier installer kept up, or through one master alone. */
function needsOwnEndpoint(recipe: Recipe, live: LiveCluster, hosts: SeenHost[]): boolean {
  const running = String(liveSettingsOf(live).controlPlaneEndpoint ?? "");
  const setting = endpointSettingOf(recipe);
  if (live.state && !live.state.adopted) return false;
  if (setting && wantedEndpoint(recipe) !== apiEndpoint(recipe)) return false;
  if (live.state?.settings[ENDPOINT_FALLBACK] === apiEndpoint(recipe)) return true;
  if (running === apiEndpoint(recipe))
    return hosts.some((host) => predecessorOf(host).balancerClients?.some((name) => SWITCHED_CLIENTS.includes(name)));
  const isOneMaster = live.nodes.some((node) => node.controlPlane && namesMaster(running, node));
  const host = hostOfEndpoint(running);
  return running === "" || host === API_NAME || isLoopback(host) || isOneMaster || hosts.some(hasBalancer);
}

/** Returns whether the balancers must stay, after a warning that says why. */
function warnOfObstacles(live: LiveCluster, hosts: SeenHost[], switches: boolean, findings: Findings): boolean {
  const listed = new Set(hosts.filter((host) => factsOf(host)).map(({ address }) => address));
  const stays = "the cluster keeps its API endpoint and any earlier balancer";
  const missing = switches ? live.nodes.filter(({ address }) => !listed.has(address)) : [];
  const warnings = [
    ...missing.slice(0, 1).map(({ address: host, name }) => ({
      host,
      message: `${stays}, since the Node ${name} is not listed or does not answer`,
      next: "list every Node, and run `slipway adopt` again",
    })),
    ...hosts.flatMap((host) => {
      const clients = predecessorOf(host).balancerClients?.filter(
        (name) => !switches || !SWITCHED_CLIENTS.includes(name),
      );
      const next = `point them at 127.0.0.1:${API_PROXY_PORT} or at the Service kubernetes, and run \`slipway adopt\` again`;
      return clients?.length
        ? { host: host.address, message: `${stays}, since these programs use it: ${clients.join(", ")}`, next }
        : [];
    }),
  ];
  for (const warning of warnings) findings.warn({ code: "EARLIER_BALANCER", ...warning });
  return warnings.length > 0;
}

/** Moves the nodes to Slipway's endpoint, and only then removes the earlier way to the API. */
export function takeOverEndpoint(
  desired: DesiredCluster,
  live: LiveCluster,
  topology: Topology,
  seen: SeenHost[],
  findings: Findings,
): Work & Pick<Plan, "inputs"> {
  const recipe = required(desired.recipe, "the recipe");
  const switches = needsOwnEndpoint(recipe, live, seen);
  if (warnOfObstacles(live, seen, switches, findings)) return { ...inOrder(), inputs: {} };
  const { each } = stagesFor(recipe, topology);
  const named = seen.filter((host) => predecessorOf(host).hasHostsLines).map(hostAsListed);
  const balanced = seen.filter(hasBalancer);
  // With the endpoint as its own fallback, any later command finishes an interrupted change, and none undoes it.
  const due = { endpoint: apiEndpoint(recipe), fallback: apiEndpoint(recipe) };
  const usesOwnName = switches || hostOfEndpoint(String(liveSettingsOf(live).controlPlaneEndpoint ?? "")) === API_NAME;
  const renamed = usesOwnName ? named : [];
  const switching = switches ? endpointWork(desired, topology, seen, due, live.apiServerNames ?? []) : inOrder();
  // The earlier lines go once Slipway's are there, and before any node calls the new endpoint.
  const firstCheck = Math.max(
    0,
    switching.stages.findIndex(({ phase }) => phase === "check-endpoint"),
  );
  const work = inOrder(
    {
      stages: switching.stages.toSpliced(firstCheck, 0, ...each("retire-names", renamed, ALONE)),
      changes: [
        ...renamed.map((host) =>
          change(
            "retire-names",
            host,
            "Slipway's lines for the API and the registry replace the earlier ones in /etc/hosts",
          ),
        ),
        ...switching.changes,
      ],
    },
    {
      stages: [
        // Until its kubelet has switched, a node's name for the API leads to the masters too.
        ...each("api-proxy", switches ? seen.map(hostAsListed) : [], ALONE),
        ...each("retire-balancer", balanced.map(hostAsListed), ALONE),
      ],
      changes: balanced.map((host) =>
        change("retire-balancer", host, `remove ${predecessorOf(host).balancers?.join(" and ")}, once nothing uses it`),
      ),
    },
  );
  return {
    ...work,
    inputs: switches ? { ...INPUT.apiEndpoint.write(due.endpoint), ...INPUT.endpointChange.write(due) } : {},
  };
}
