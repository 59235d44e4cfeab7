import { readFileSync } from "node:fs";
import { type Metadata, Server, ServerCredentials } from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { HealthImplementation } from "grpc-health-check";
import protobuf from "protobufjs";
import { needsTls, readTlsFiles, type TlsFiles } from "../../../lib/config/settings.js";
import { failed } from "../../../lib/errors.js";
import { type ApiServices, CONSOLE_API_ADDRESS, MAX_MESSAGE_BYTES } from "../../../lib/grpc/service-definition.js";
import { isLoopback, splitHostPort } from "../../../lib/network.js";
import { packagePath } from "../../../lib/package-path.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Caller } from "../engine/caller.js";
import type { Operations } from "../engine/operations.js";
import type { Sweeper } from "../engine/sweeper.js";
import { Authenticator } from "./access/authenticator.js";
import { Guard } from "./access/guard.js";
import { enforceRemovals } from "./access/revoke-kubeconfigs.js";
import { addService } from "./add-service.js";
import { clusterService } from "./cluster-service.js";
import { imageService } from "./image-service.js";
import { operationService } from "./operation-service.js";
import { registryService } from "./registry-service.js";

const STREAMS_OF_A_CONNECTION = 256;

export interface ApiServer {
  /** The bound port of each address. */
  ports: number[];
  stopServing(): void;
  close(): void;
}

/** Requests a client certificate, but the guard decides: a token also works, and refusals are audited. */
class OptionalClientCertificate extends ServerCredentials {
  constructor({ ca, cert, key }: TlsFiles) {
    // Without a configured CA, any certificate from the system's trust store would be accepted.
    super({ requestCert: ca !== undefined, rejectUnauthorized: false }, { ca, cert, key, minVersion: "TLSv1.2" });
  }

  override _equals(other: ServerCredentials): boolean {
    return this === other;
  }
}

/**
 * Serves buf's descriptors, because those that grpc-js derives name map entries in a way that grpcurl rejects. A
 * descriptor set is just a sequence of file descriptors.
 */
function reflection(): ReflectionService {
  const reader = protobuf.Reader.create(readFileSync(packagePath("lib/contracts/generated/descriptors.binpb")));
  const fileDescriptorProtos: Uint8Array[] = [];
  while (reader.pos < reader.len) {
    reader.uint32();
    fileDescriptorProtos.push(reader.bytes());
  }
  return new ReflectionService({ slipway: { fileDescriptorProtos } } as never);
}

function bind(server: Server, address: string, credentials: ServerCredentials): Promise<number> {
  return new Promise((resolve, reject) => {
    server.bindAsync(address, credentials, (error, port) => {
      if (!error) return resolve(port);
      const message = `cannot listen on ${address}: ${error.message}`;
      reject(failed({ code: "CANNOT_LISTEN", message, next: "choose another address with --listen" }));
    });
  });
}

function credentialsFor({ settings }: ServiceContext, address: string): ServerCredentials {
  if (address.startsWith("unix:") || address === CONSOLE_API_ADDRESS) return ServerCredentials.createInsecure();
  const tls = readTlsFiles(settings);
  if (tls.cert) return new OptionalClientCertificate(tls);
  if (!isLoopback(splitHostPort(address).host)) throw needsTls(`the API's address ${address}`);
  return ServerCredentials.createInsecure();
}

function serverBehind(
  guard: Guard,
  context: ServiceContext,
  operations: Operations,
  { isEmbedded, sweeper }: { isEmbedded: boolean; sweeper: Sweeper },
): Server {
  const server = new Server({
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.max_concurrent_streams": STREAMS_OF_A_CONNECTION,
    interceptors: [guard.intercept],
  });
  const add = <Name extends keyof ApiServices>(
    name: Name,
    implement: (own: ServiceContext, caller: Caller) => ApiServices[Name],
  ): void => {
    const forCall = (metadata: Metadata): ApiServices[Name] => {
      const { caller, audit } = guard.callOf(metadata);
      const { accessScope, memoryQuota, callerKeys } = caller;
      return implement({ ...context, bus: audit.bus, accessScope, memoryQuota, callerKeys }, caller);
    };
    addService(server, name, forCall, guard);
  };
  add("ClusterService", (own, caller) => sweeper.tracking(clusterService(own, operations, caller)));
  add("OperationService", (own, asker) => operationService(own, operations, { asker, resumesByItself: !isEmbedded }));
  add("ImageService", (own, { name }) => imageService(own, name));
  add("RegistryService", (own, caller) => sweeper.tracking(registryService(own, operations, caller)));
  // Only the CLI calls an embedded server, and every command would wait for the descriptors to be parsed.
  if (!isEmbedded) reflection().addToServer(server);
  return server;
}

/** A unix socket must be in a folder that only its owner can enter. Every other address authenticates its callers. */
export async function serveApi(
  context: ServiceContext,
  operations: Operations,
  { addresses, isEmbedded, sweeper }: { addresses: string[]; isEmbedded: boolean; sweeper: Sweeper },
): Promise<ApiServer> {
  const names = ["", ...["Cluster", "Operation", "Image", "Registry"].map((name) => `slipway.v1.${name}Service`)];
  const health = new HealthImplementation(Object.fromEntries(names.map((name) => [name, "SERVING"])));
  const [servers, ports]: [Server[], number[]] = [[], []];
  // An embedded server never changes a cluster without being asked.
  const stopEnforcing = isEmbedded ? undefined : enforceRemovals(context);
  const close = (): void => {
    stopEnforcing?.();
    for (const server of servers) server.forceShutdown();
  };
  try {
    for (const address of addresses) {
      const credentials = credentialsFor(context, address);
      const authenticator = address.startsWith("unix:")
        ? undefined
        : new Authenticator(context.settings.accessFile, context.log);
      const guard = new Guard(context, authenticator, isEmbedded);
      const server = serverBehind(guard, context, operations, { isEmbedded, sweeper });
      servers.push(server);
      health.addToServer(server);
      ports.push(await bind(server, address === CONSOLE_API_ADDRESS ? "127.0.0.1:0" : address, credentials));
    }
  } catch (error) {
    close();
    throw error;
  }
  return { ports, close, stopServing: () => health.setStatus("", "NOT_SERVING") };
}
