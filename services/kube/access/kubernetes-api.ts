import { once } from "node:events";
import type { RequestOptions } from "node:https";
import { Duplex } from "node:stream";
import type * as Client from "@kubernetes/client-node";
import type { ClientOptions } from "ws";
import { selfContained } from "../../../lib/config/kubeconfig.js";
import { codeOf, failed, messageOf, SlipwayError, transient } from "../../../lib/errors.js";

const PROTOCOL = "v4.channel.k8s.io";
const JSON_TYPE = "application/json";
const DATA_CHANNEL = 0;
const PORT_BYTES = 2;
const HANDSHAKE_TIMEOUT_MS = 10_000;

/** The Kubernetes client has port forwarding too, but it cannot use a tunnel and does not report a lost connection. */
async function forwardPort(
  server: string,
  options: RequestOptions,
  { namespace, pod, port }: { namespace: string; pod: string; port: number },
): Promise<Duplex> {
  const { WebSocket } = await import("ws");
  const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(pod)}/portforward`;
  const url = `${server.replace(/\/$/, "")}${path}?ports=${port}`;
  const socket = new WebSocket(url, PROTOCOL, {
    ...(options as ClientOptions),
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
  });
  const stream = new Duplex({
    read: () => undefined,
    write: (chunk: Buffer, _encoding, done) => socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), done),
    destroy(error, done): void {
      socket.terminate();
      done(error);
    },
  });
  // Each channel begins with the port's number.
  const begun = new Set<number | undefined>();
  socket.on("message", (message: Buffer) => {
    const [channel] = message;
    const data = message.subarray(begun.has(channel) ? 1 : 1 + PORT_BYTES);
    begun.add(channel);
    if (data.length === 0) return;
    if (channel === DATA_CHANNEL) stream.push(data);
    else stream.destroy(new Error(data.toString()));
  });
  socket.on("close", () => stream.push(null));
  socket.on("error", (error) => stream.destroy(error));
  // The stream may fail before its user adds a listener, and the user then finds it destroyed.
  stream.on("error", () => undefined);
  await once(socket, "open").catch((error: unknown) => {
    throw new Error(`cannot forward a port of this pod (${messageOf(error)}); that needs the right pods/portforward`);
  });
  return stream;
}

/** The API of any cluster, however it is reached. */
export interface KubernetesApi {
  core: Client.CoreV1Api;
  apps: Client.AppsV1Api;
  batch: Client.BatchV1Api;
  networking: Client.NetworkingV1Api;
  policy: Client.PolicyV1Api;
  custom: Client.CustomObjectsApi;
  admission: Client.AdmissionregistrationV1Api;
  coordination: Client.CoordinationV1Api;
  rbac: Client.RbacAuthorizationV1Api;
  /** The options that make a patch call send a JSON merge patch. */
  mergePatch: Client.ConfigurationOptions;
  /** Calls any path with JSON, for kinds that the client has no class for. It fails as the client's own calls do. */
  send<T>(
    method: "GET" | "POST" | "PATCH" | "DELETE",
    path: string,
    body?: object,
    headers?: Record<string, string>,
  ): Promise<T>;
  /** Opens a connection to a pod's port, through the API server. */
  forward(namespace: string, pod: string, port: number): Promise<Duplex>;
  /** Opens a connection from a master. A cluster whose hosts Slipway does not know lacks this method. */
  dialFromMaster?(address: string, port: number): Promise<Duplex>;
}

const UNAUTHORIZED = 401;
export const FORBIDDEN = 403;
export const NOT_FOUND = 404;
export const CONFLICT = 409;
export const TOO_MANY_REQUESTS = 429;
export const SERVER_ERROR = 500;
export const REQUEST_TIMEOUT_MS = 30_000;
export const CRDS = { group: "apiextensions.k8s.io", version: "v1", plural: "customresourcedefinitions" };

// Importing the client takes half a second and 115 MB, which most commands do not need.
export const loadClient = (): Promise<typeof Client> => import("@kubernetes/client-node");

export async function connect(
  server: string,
  authorise: (request: Client.RequestContext) => unknown,
  socketOptions: () => Promise<RequestOptions>,
  renewCredentials?: () => Promise<void>,
): Promise<KubernetesApi> {
  const client = await loadClient();
  const applySecurityAuthentication = async (request: Client.RequestContext): Promise<void> => {
    await authorise(request);
    request.setSignal(AbortSignal.timeout(REQUEST_TIMEOUT_MS));
  };
  const { httpApi } = client.createConfiguration();
  const send = async (request: Client.RequestContext): Promise<Client.ResponseContext> => {
    const response = await httpApi.send(request).toPromise();
    if (response.httpStatusCode !== UNAUTHORIZED || !renewCredentials) return response;
    await renewCredentials();
    await applySecurityAuthentication(request);
    return httpApi.send(request).toPromise();
  };
  const configuration = client.createConfiguration({
    httpApi: client.wrapHttpLibrary({ send }),
    baseServer: new client.ServerConfiguration(server, {}),
    authMethods: { default: { getName: () => "slipway", applySecurityAuthentication } },
  });
  return {
    core: new client.CoreV1Api(configuration),
    apps: new client.AppsV1Api(configuration),
    batch: new client.BatchV1Api(configuration),
    networking: new client.NetworkingV1Api(configuration),
    policy: new client.PolicyV1Api(configuration),
    custom: new client.CustomObjectsApi(configuration),
    admission: new client.AdmissionregistrationV1Api(configuration),
    coordination: new client.CoordinationV1Api(configuration),
    rbac: new client.RbacAuthorizationV1Api(configuration),
    mergePatch: client.setHeaderOptions("Content-Type", client.PatchStrategy.MergePatch),
    async send<T>(method: keyof typeof Client.HttpMethod, path: string, body?: object, headers = {}): Promise<T> {
      const request = configuration.baseServer.makeRequestContext(path, client.HttpMethod[method]);
      for (const [name, value] of Object.entries({ Accept: JSON_TYPE, "Content-Type": JSON_TYPE, ...headers }))
        request.setHeaderParam(name, value);
      if (body) request.setBody(JSON.stringify(body));
      await applySecurityAuthentication(request);
      const response = await configuration.httpApi.send(request).toPromise();
      const [status, text] = [response.httpStatusCode, await response.body.text()];
      if (status >= 300) throw new client.ApiException(status, "the call failed", text, response.headers);
      return JSON.parse(text);
    },
    forward: async (namespace, pod, port) => forwardPort(server, await socketOptions(), { namespace, pod, port }),
  };
}

/**
 * Connects directly from this service, for a cluster whose hosts Slipway does not know. `readAgain` returns the
 * kubeconfig as it is now, for credentials that expire.
 */
export async function connectByKubeconfig(text: string, readAgain?: () => Promise<string>): Promise<KubernetesApi> {
  const config = new (await loadClient()).KubeConfig();
  config.loadFromString(selfContained(text).text);
  const renew = readAgain && (async (): Promise<void> => config.loadFromString(selfContained(await readAgain()).text));
  const socketOptions = async (): Promise<RequestOptions> => {
    const options = {};
    await config.applyToHTTPSOptions(options);
    return options;
  };
  const server = config.getCurrentCluster()?.server ?? "";
  return connect(server, (request) => config.applySecurityAuthentication(request), socketOptions, renew);
}

/** Resolves to undefined when the API answers with this status. */
export function unlessStatus<T>(status: number, call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => {
    if (codeOf(error) === status) return undefined;
    throw error;
  });
}

export type Page<Item> = { items: Item[]; metadata?: { _continue?: string; continue?: string } };
export type PageRequest = { limit: number; _continue: string | undefined };

export async function* everyItem<T>(list: (page: PageRequest) => Promise<Page<T>>, limit = 100): AsyncGenerator<T> {
  let token: string | undefined;
  do {
    const { items, metadata } = await list({ limit, _continue: token });
    yield* items;
    // The client renames the field for the kinds that it knows.
    token = metadata?._continue || metadata?.continue;
  } while (token);
}

/** Reads a whole list in few calls, for objects that are small or few. */
export async function allItems<T>(list: (page: PageRequest) => Promise<Page<T>>): Promise<T[]> {
  const items: T[] = [];
  for await (const item of everyItem(list, 500)) items.push(item);
  return items;
}

/** Returns the API's own reason for an error. The client's message would add the headers and the whole body. */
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

export function explain(error: unknown, { isAdmin = false } = {}): unknown {
  const status = codeOf(error);
  const isNetworkError = error instanceof Error && ["FetchError", "AbortError"].includes(error.name);
  if (error instanceof SlipwayError || (typeof status !== "number" && !isNetworkError)) return error;
  // An API server that has just started denies everyone until it has loaded the RBAC roles.
  const isStarting = isAdmin && status === FORBIDDEN && /User "[^"]*" cannot /.test(reasonOf(error));
  const isTransient =
    isNetworkError || isStarting || status === CONFLICT || status === TOO_MANY_REQUESTS || Number(status) >= 500;
  return (isTransient ? transient : failed)({
    code: "KUBERNETES_API_ERROR",
    message: `a call to the Kubernetes API failed: ${reasonOf(error)}`,
    next: "check the cluster with `slipway status`, then run the same command again",
  });
}
