import { once } from "node:events";
import type { Agent, IncomingMessage } from "node:http";
import { get } from "node:https";
import type { V1Node } from "@kubernetes/client-node";
import { API_SERVER_PORT } from "../../../lib/cluster/endpoints.js";
import { tunnelRequestCodec } from "../../../lib/contracts/codecs.js";
import type { Host } from "../../../lib/contracts/types.js";
import { failed, toFailure } from "../../../lib/errors.js";
import { tunnel } from "../../../lib/service/calls.js";
import { openLink } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { TunnelAgent } from "../../../lib/service/tunnel-agent.js";
import type { Step } from "../../../lib/steps/step.js";
import { waitFor } from "../../../lib/waiting.js";
import { firstWorking, type Gateway, readFiles } from "./gateway.js";
import {
  connect,
  connectByKubeconfig,
  explain,
  type KubernetesApi,
  loadClient,
  REQUEST_TIMEOUT_MS,
} from "./kubernetes-api.js";

/** The API of a cluster that Slipway manages, reached through an SSH tunnel to a master. */
export interface ClusterApi extends KubernetesApi {
  gateway: Gateway;
  /** Whether this API server passes /readyz, the check by which the nodes' proxies choose a backend. */
  isReady(): Promise<boolean>;
  /** Resolves to whether the Node passes the test before the watch ends. */
  watchNode(watch: NodeWatch): Promise<boolean>;
  /** Base64 of the cluster's CA certificate. */
  caData: string;
  /** The address by which nodes reach the API. */
  server: string;
}

const ADMIN_CONFIG = "/etc/kubernetes/admin.conf";

function answersReady(agent: TunnelAgent): Promise<boolean> {
  return new Promise((resolve) => {
    const options = { agent, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) };
    const outgoing = get("https://kubernetes/readyz", options, (response) =>
      resolve(response.resume().statusCode === 200),
    );
    outgoing.on("error", () => resolve(false));
  });
}

async function open(gateway: Gateway): Promise<{ api: ClusterApi; agent: TunnelAgent }> {
  const [client, files] = await Promise.all([loadClient(), readFiles(gateway, [ADMIN_CONFIG])]);
  const config = new client.KubeConfig();
  try {
    config.loadFromString(files[ADMIN_CONFIG]);
  } catch {
    // The parser's own message would quote the key.
    throw new Error(`${ADMIN_CONFIG} is not a kubeconfig`);
  }
  const [cluster, user] = [config.getCurrentCluster(), config.getCurrentUser()];
  const decode = (data: string | undefined): Buffer => Buffer.from(data ?? "", "base64");
  const tls = {
    servername: "kubernetes",
    ca: decode(cluster?.caData),
    cert: decode(user?.certData),
    key: decode(user?.keyData),
  };
  const { context, pool, host } = gateway;
  const agent = new TunnelAgent(context, pool, { host, address: host.address, port: API_SERVER_PORT }, tls);
  const api: ClusterApi = {
    ...(await connect(
      "https://kubernetes",
      (request) => request.setAgent(agent),
      async () => ({ agent }),
    )),
    dialFromMaster: (address, port) =>
      openLink(context, pool, tunnel, tunnelRequestCodec.encode({ host, address, port })),
    gateway,
    isReady: () => answersReady(agent),
    watchNode: (watch) => watchNode(agent, watch),
    caData: cluster?.caData ?? "",
    server: cluster?.server ?? "",
  };
  await api.core.readNamespace({ name: "kube-system" }).catch((error: unknown) => {
    agent.destroy();
    throw explain(error);
  });
  return { api, agent };
}

export async function withClusterApi<T>(
  context: ServiceContext,
  pool: string,
  gateways: Host[],
  work: (api: ClusterApi) => Promise<T>,
): Promise<T> {
  const { api, agent } = await firstWorking(gateways, (host) => open({ context, pool, host }));
  try {
    return await work(api);
  } catch (error) {
    throw explain(error, { isAdmin: true });
  } finally {
    agent.destroy();
  }
}

/** Connects through the step's masters, or else through the given ones. */
export const withStepApi = <T>(step: Step, work: (api: ClusterApi) => Promise<T>, gateways?: Host[]): Promise<T> =>
  withClusterApi(step.context, step.command.pool, gateways ?? step.command.gateways, work);

/** Wraps work that needs the API as a step handler. */
export function usingApi<T>(work: (step: Step, api: ClusterApi) => Promise<T>): (step: Step) => Promise<T> {
  return (step) => withStepApi(step, (api) => work(step, api));
}

/** Connects with the kubeconfig if there is one, and otherwise through the masters. */
export async function withAnyApi<T>(
  context: ServiceContext,
  { pool, gateways, kubeconfig }: { pool: string; gateways: Host[]; kubeconfig: string },
  work: (api: KubernetesApi) => Promise<T>,
): Promise<T> {
  if (!kubeconfig) return withClusterApi(context, pool, gateways, work);
  return work(await connectByKubeconfig(kubeconfig)).catch((error: unknown) => Promise.reject(explain(error)));
}

export async function awaitApiReady(step: Step, host: Host = step.host): Promise<void> {
  let cause = "the API server is not ready";
  const isReady = (): Promise<boolean> =>
    withStepApi(step, (api) => api.isReady(), [host]).catch((error: unknown) => {
      cause = toFailure(error)
        .problems.map(({ message, output }) => output || message)
        .join("\n");
      return false;
    });
  if (await waitFor(isReady, { timeoutMs: step.remainingMs, signal: step.signal })) return;
  throw failed({
    code: "API_NOT_READY",
    host: host.address,
    message: "this master's API server was not ready by the step's deadline",
    output: cause,
    next: "read the logs of kube-apiserver and etcd in /var/log/pods on the host, then run the same command again",
  });
}

interface NodeWatch {
  name: string;
  /** Receives the API's raw JSON, in which timestamps are strings. */
  passes(node: V1Node): boolean;
  timeoutMs: number;
  signal: AbortSignal;
}

/**
 * Resolves to true as soon as the Node passes the test, and to false if the watch ends first. Rejects if the watch is
 * refused or breaks.
 */
export async function watchNode(
  agent: Agent,
  { name, passes, timeoutMs, signal: cancel }: NodeWatch,
): Promise<boolean> {
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutMs);
  const signal = AbortSignal.any([cancel, timeout.signal]);
  // With no resourceVersion, the first event is the Node as it is now.
  const query = new URLSearchParams({ watch: "true", fieldSelector: `metadata.name=${name}` });
  const request = get(`https://kubernetes/api/v1/nodes?${query}`, { agent, signal }).on("error", () => undefined);
  try {
    const [response] = (await once(request, "response", { signal })) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`the API answered with status ${response.statusCode}`);
    let unfinished = "";
    for await (const text of response.setEncoding("utf8")) {
      const lines = `${unfinished}${text}`.split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) {
        const { type, object }: { type?: string; object: V1Node } = JSON.parse(line);
        if (type === "DELETED") return false;
        if (type !== "ADDED" && type !== "MODIFIED") throw new Error("the API ended the watch with an error");
        if (passes(object)) return true;
      }
    }
    return false;
  } catch (error) {
    if (signal.aborted) return false;
    throw error;
  } finally {
    clearTimeout(timer);
    request.destroy();
  }
}
