import { isIP } from "node:net";
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { checkServerIdentity } from "node:tls";
import {
  type ChannelCredentials,
  Client,
  type ClientReadableStream,
  type ClientUnaryCall,
  credentials,
  Metadata,
  type MethodDefinition,
  type VerifyOptions,
} from "@grpc/grpc-js";
import type { TlsFiles } from "../config/settings.js";
import type { ClusterService, ImageService, OperationService, RegistryService } from "../contracts/types.js";
import { isLoopback, splitHostPort } from "../network.js";
import { fromStatus } from "./failure-status.js";
import {
  type ApiServices,
  CALLER_METADATA,
  MAX_MESSAGE_BYTES,
  serviceDefinition,
  TRUSTED_KEYS_METADATA,
} from "./service-definition.js";

export interface Api {
  clusters: ClusterService;
  operations: OperationService;
  images: ImageService;
  registry: RegistryService;
  close(): void;
}

interface Channel {
  client: Client;
  address: string;
  metadata: Metadata;
}

type Method = MethodDefinition<object, object>;

/** Returns a function that stops listening to the signal. */
function cancelOnAbort(call: ClientUnaryCall, signal: AbortSignal | undefined): () => void {
  const cancel = (): void => call.cancel();
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel);
  return () => signal?.removeEventListener("abort", cancel);
}

function callOnce(channel: Channel, method: Method, request: object, signal?: AbortSignal): Promise<unknown> {
  const { client, address, metadata } = channel;
  const { path, requestSerialize: write, responseDeserialize: read } = method;
  return new Promise((resolve, reject) => {
    const settle = (error: Error | null, response?: object): void =>
      error ? reject(fromStatus(error, address)) : resolve(response);
    if (!method.requestStream) {
      const call = client.makeUnaryRequest(path, write, read, request, metadata, settle);
      call.once("status", cancelOnAbort(call, signal));
      return;
    }
    const call = client.makeClientStreamRequest(path, write, read, metadata, settle);
    call.once("status", cancelOnAbort(call, signal));
    call.once("status", () => setImmediate(() => call.destroy()));
    pipeline(Readable.from(request as AsyncIterable<object>), call as Writable).catch((error: unknown) => {
      reject(error);
      call.cancel();
    });
  });
}

function openStream({ client, metadata }: Channel, method: Method, request: object): ClientReadableStream<object> {
  const { path, requestSerialize: write, responseDeserialize: read } = method;
  if (!method.requestStream) return client.makeServerStreamRequest(path, write, read, request, metadata);
  const call = client.makeBidiStreamRequest(path, write, read, metadata);
  Readable.from(request as AsyncIterable<object>)
    .on("error", () => call.cancel())
    .pipe(call as Writable);
  return call;
}

async function* follow(channel: Channel, method: Method, request: object, signal?: AbortSignal): AsyncIterable<object> {
  const call = openStream(channel, method, request);
  // Cancelling a call that its reader has left raises one last error.
  call.on("error", () => undefined);
  const stopListening = cancelOnAbort(call, signal);
  try {
    yield* call;
  } catch (error) {
    if (!signal?.aborted) throw fromStatus(error, channel.address);
  } finally {
    stopListening();
    call.cancel();
  }
}

export interface ApiCredentials extends TlsFiles {
  /** Public keys in PEM. The calls use only images that one of them has signed, besides what the server demands. */
  trustedKeys?: string | undefined;
  token?: string | undefined;
  /** Names the caller in the audit trail, on a home's own socket. Elsewhere the credentials name the caller. */
  caller?: string;
  /** Clients of one process otherwise share a connection, and with it the server's limit on calls at once. */
  ownConnection?: boolean;
}

/** Uses TLS, unless the server is on this machine and no CA is given. */
function security(first: string, { ca, cert, key }: ApiCredentials): ChannelCredentials {
  const { host } = splitHostPort(first);
  const byAddress: VerifyOptions = { checkServerIdentity: (_name, shown) => checkServerIdentity(host, shown) };
  if (first.startsWith("unix:") || (!ca && isLoopback(host))) return credentials.createInsecure();
  const [roots = null, privateKey = null, chain = null] = [ca, key, cert].map((pem) => (pem ? Buffer.from(pem) : null));
  return credentials.createSsl(roots, privateKey, chain, isIP(host) ? byAddress : {});
}

/** Failed calls throw a SlipwayError. A stream whose signal aborts just ends. */
export function connectApi(address: string, given: ApiCredentials): Api {
  const isList = /^[\d.:]+(,[\d.:]+)+$/.test(address);
  const first = isList ? (address.split(",")[0] ?? "") : address;
  // With the `ipv4:` prefix, gRPC takes a list of addresses and uses the first that answers.
  const client = new Client(isList ? `ipv4:${address}` : address, security(first, given), {
    ...(isList && { "grpc.default_authority": first }),
    // TLS does not accept an IP address as the server's name.
    ...(isIP(splitHostPort(first).host) && { "grpc.ssl_target_name_override": "slipway" }),
    ...(given.ownConnection && { "grpc.use_local_subchannel_pool": 1 }),
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.max_reconnect_backoff_ms": 2_000,
    // Requests hold SSH passwords, which an HTTP proxy from the environment must not see.
    "grpc.enable_http_proxy": 0,
  });
  const metadata = new Metadata();
  metadata.set(CALLER_METADATA, Buffer.from(given.caller ?? ""));
  if (given.trustedKeys !== undefined) metadata.set(TRUSTED_KEYS_METADATA, Buffer.from(`${given.trustedKeys}\n`));
  if (given.token) metadata.set("authorization", `Bearer ${given.token}`);
  const channel = { client, address, metadata };
  const bind = <Name extends keyof ApiServices>(service: Name): ApiServices[Name] => {
    const methods = Object.entries(serviceDefinition(service)).map(([name, method]) => [
      name,
      (request: object, signal?: AbortSignal) =>
        (method.responseStream ? follow : callOnce)(channel, method, request, signal),
    ]);
    return Object.fromEntries(methods);
  };
  return {
    clusters: bind("ClusterService"),
    operations: bind("OperationService"),
    images: bind("ImageService"),
    registry: bind("RegistryService"),
    close: () => client.close(),
  };
}
