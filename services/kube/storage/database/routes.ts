import { once } from "node:events";
import { connect, isIP } from "node:net";
import type { Duplex } from "node:stream";
import type { V1Pod } from "@kubernetes/client-node";
import type { Endpoint } from "../../../../lib/contracts/types.js";
import { hostPort, isLoopback } from "../../../../lib/network.js";
import { FORBIDDEN, type KubernetesApi, NOT_FOUND, unlessStatus } from "../../access/kubernetes-api.js";
import { placeOf, podsLabelled } from "../../cluster/pods.js";

/** A way to connect to one server. */
export interface Route {
  /** Identifies the server, whichever address it was found by. */
  name: string;
  /** The host name by which the server was requested. */
  host: string;
  open(): Promise<Duplex>;
}

export interface RouteOptions {
  /** The namespace in which short names are looked up. */
  namespace: string;
  /** Whether this service may connect directly to an address outside the cluster, as when the user gave it. */
  mayDial: boolean;
}

const CONNECT_TIMEOUT_MS = 10_000;

async function dial({ address: host, port }: Endpoint): Promise<Duplex> {
  const socket = connect({ host, port, noDelay: true });
  await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) }).catch((error: unknown) => {
    socket.destroy();
    throw error;
  });
  return socket;
}

function toPod(api: KubernetesApi, pod: V1Pod, host: string, port: number): Route {
  const { namespace, name } = placeOf(pod);
  return { name: `pod ${namespace}/${name}`, host, open: () => api.forward(namespace, name, port) };
}

/** Returns undefined if there is no such Service. */
async function throughService(
  api: KubernetesApi,
  { address, port }: Endpoint,
  { name, namespace, member }: { name: string; namespace: string; member?: string },
): Promise<Route[] | undefined> {
  const { spec } = (await unlessStatus(NOT_FOUND, api.core.readNamespacedService({ name, namespace }))) ?? {};
  if (!spec?.selector) return undefined;
  const pods = await podsLabelled(api, namespace, spec.selector);
  // A headless Service maps no port.
  const target = (spec.clusterIP !== "None" && spec.ports?.find((each) => each.port === port)?.targetPort) || port;
  const portOf = (pod: V1Pod): number =>
    pod.spec?.containers.flatMap(({ ports = [] }) => ports).find((each) => each.name === target)?.containerPort ??
    Number(target);
  return pods
    .filter((pod) => !member || [pod.spec?.hostname, pod.metadata?.name].includes(member))
    .map((pod) => toPod(api, pod, address, portOf(pod)));
}

/** Resolves an address as the cluster's DNS would. Returns undefined for an address outside the cluster. */
async function withinCluster(api: KubernetesApi, endpoint: Endpoint, namespace: string): Promise<Route[] | undefined> {
  const { address, port } = endpoint;
  if (isLoopback(address)) return undefined;
  if (isIP(address)) {
    const { items: pods } = await api.core.listNamespacedPod({ namespace, fieldSelector: `status.podIP=${address}` });
    const pod = pods.find(({ status }) => status?.phase === "Running");
    if (pod) return [toPod(api, pod, address, port)];
    const { items: services } = await api.core.listNamespacedService({ namespace });
    const service = services.find(({ spec }) => spec?.clusterIP === address);
    return service && throughService(api, endpoint, placeOf(service));
  }
  const [inside = ""] = address.split(/\.svc(?:\.|$)/);
  const [first = "", second, third, ...rest] = inside.split(".");
  if (rest.length > 0) return undefined;
  if (!second) return throughService(api, endpoint, { name: first, namespace });
  if (third) return throughService(api, endpoint, { member: first, name: second, namespace: third });
  const asMember =
    inside === address && (await throughService(api, endpoint, { member: first, name: second, namespace }));
  return asMember || throughService(api, endpoint, { name: first, namespace: second });
}

/** Finds the servers behind an address as pods see it. Servers in the cluster are reached through the API server. */
export async function routesTo(
  api: KubernetesApi,
  endpoint: Endpoint,
  { namespace, mayDial }: RouteOptions,
): Promise<Route[]> {
  const { address, port } = endpoint;
  const isClusterName = /\.svc(\.|$)/.test(address);
  // A name such as db.example.com looks like a pod's, in a namespace that the caller may not be allowed to read.
  const looking = withinCluster(api, endpoint, namespace);
  const inside = await (isClusterName ? looking : unlessStatus(FORBIDDEN, looking));
  if (inside || isClusterName) return inside ?? [];
  const open = async (): Promise<Duplex> => {
    if (api.dialFromMaster && !isLoopback(address)) return api.dialFromMaster(address, port);
    if (mayDial) return dial(endpoint);
    throw new Error("the address belongs to no pod or Service of the cluster, and was not given on the command line");
  };
  return [{ name: hostPort(address, port), host: address, open }];
}
