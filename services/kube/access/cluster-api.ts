import { get } from "node:https";
import type {
  AdmissionregistrationV1Api,
  AppsV1Api,
  ConfigurationOptions,
  CoordinationV1Api,
  CoreV1Api,
  RequestContext,
} from "@kubernetes/client-node";
import { API_SERVER_PORT } from "../../../lib/cluster/endpoints.js";
import type { Host } from "../../../lib/contracts/types.js";
import { codeOf, failed, messageOf, SlipwayError, transient } from "../../../lib/errors/slipway-error.js";
import { TunnelAgent } from "../../../lib/link/tunnel-agent.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Step } from "../../../lib/steps/step.js";
import { firstWorking, type Gateway, readFiles } from "./gateway.js";

export interface ClusterApi {
  gateway: Gateway;
  core: CoreV1Api;
  apps: AppsV1Api;
  admission: AdmissionregistrationV1Api;
  coordination: CoordinationV1Api;
  /** Whether this API server passes the check by which the nodes' proxies choose it. */
  isReady(): Promise<boolean>;
  /** Pass it to a patch call. */
  mergePatch: ConfigurationOptions;
  adminConfig: string;
  /** Base64 of the cluster's CA certificate. */
  caData: string;
  /** The address by which nodes reach the API. */
  server: string;
}

export const NOT_FOUND = 404;
export const CONFLICT = 409;
export const TOO_MANY_REQUESTS = 429;

const ADMIN_CONFIG = "/etc/kubernetes/admin.conf";
const REQUEST_TIMEOUT_MS = 30_000;

/** Gives undefined when the API answers with this status. */
export function unlessStatus<T>(status: number, call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => {
    if (codeOf(error) === status) return undefined;
    throw error;
  });
}

/** The API's own reason. The client's message would add the headers and the whole body. */
export function reasonOf(error: unknown): string {
  if (typeof codeOf(error) !== "number") return messageOf(error);
  try {
    const status: { message: string; details?: { causes?: { message: string }[] } } = JSON.parse(
      (error as { body: string }).body,
    );
    return [status.message, ...(status.details?.causes ?? []).map(({ message }) => message)].join(" ");
  } catch {
    return `status ${codeOf(error)}`;
  }
}

function explain(error: unknown): unknown {
  const status = codeOf(error);
  const isNetworkFault = error instanceof Error && ["FetchError", "AbortError"].includes(error.name);
  if (error instanceof SlipwayError || (typeof status !== "number" && !isNetworkFault)) return error;
  const passing = isNetworkFault || status === CONFLICT || status === TOO_MANY_REQUESTS || Number(status) >= 500;
  return (passing ? transient : failed)({
    code: "KUBERNETES_API_ERROR",
    message: `a call to the Kubernetes API failed: ${reasonOf(error)}`,
    next: "check the cluster with `slipway status`, then run the same command again",
  });
}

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
  // Importing the client takes half a second and 115 MB, which most commands do not need.
  const [client, files] = await Promise.all([import("@kubernetes/client-node"), readFiles(gateway, [ADMIN_CONFIG])]);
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
  const applySecurityAuthentication = (request: RequestContext): void => {
    request.setAgent(agent);
    request.setSignal(AbortSignal.timeout(REQUEST_TIMEOUT_MS));
  };
  const configuration = client.createConfiguration({
    baseServer: new client.ServerConfiguration("https://kubernetes", {}),
    authMethods: { default: { getName: () => "tunnel", applySecurityAuthentication } },
  });
  const api: ClusterApi = {
    gateway,
    core: new client.CoreV1Api(configuration),
    apps: new client.AppsV1Api(configuration),
    admission: new client.AdmissionregistrationV1Api(configuration),
    coordination: new client.CoordinationV1Api(configuration),
    isReady: () => answersReady(agent),
    mergePatch: client.setHeaderOptions("Content-Type", client.PatchStrategy.MergePatch),
    adminConfig: files[ADMIN_CONFIG],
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
    throw explain(error);
  } finally {
    agent.destroy();
  }
}

/** Makes a step handler of work that needs the API. */
export function usingApi<T>(work: (step: Step, api: ClusterApi) => Promise<T>): (step: Step) => Promise<T> {
  return (step) => withClusterApi(step.context, step.command.pool, step.command.gateways, (api) => work(step, api));
}
