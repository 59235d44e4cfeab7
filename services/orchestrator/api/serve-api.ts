import { readFileSync } from "node:fs";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { HealthImplementation } from "grpc-health-check";
import protobuf from "protobufjs";
import { badInput, failed } from "../../../lib/errors/slipway-error.js";
import { addService } from "../../../lib/grpc/add-service.js";
import { MAX_MESSAGE_BYTES } from "../../../lib/grpc/service-definition.js";
import { packagePath } from "../../../lib/paths/package-path.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Operations } from "../operations/operations.js";
import { clusterService } from "./cluster-service.js";
import { imageService } from "./image-service.js";
import { operationService } from "./operation-service.js";

const LOCAL_ADDRESS = /^(unix:|(127(\.\d{1,3}){3}|localhost|\[::1\]):\d+$)/;

export interface ApiServer {
  server: Server;
  health: HealthImplementation;
  ports: number[];
}

/**
 * buf's descriptors, the health service's too: those that grpc-js derives name map entries in a way that grpcurl rejects.
 * A descriptor set is nothing but its files, one after another.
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

function bind(server: Server, address: string): Promise<number> {
  return new Promise((resolve, reject) => {
    server.bindAsync(address, ServerCredentials.createInsecure(), (error, port) => {
      if (!error) return resolve(port);
      const message = `cannot listen on ${address}: ${error.message}`;
      reject(failed({ code: "CANNOT_LISTEN", message, next: "choose another address with --listen" }));
    });
  });
}

export async function serveApi(
  context: ServiceContext,
  operations: Operations,
  { addresses, resumesByItself }: { addresses: string[]; resumesByItself: boolean },
): Promise<ApiServer> {
  const exposed = addresses.find((address) => !LOCAL_ADDRESS.test(address));
  if (exposed) {
    throw badInput({
      code: "ADDRESS_NOT_LOCAL",
      message: `the API has no authentication yet, so it will not listen on ${exposed}`,
      next: "listen on 127.0.0.1, and reach it through SSH or an authenticating proxy",
    });
  }
  const server = new Server({ "grpc.max_receive_message_length": MAX_MESSAGE_BYTES });
  addService(server, "ClusterService", (caller) => clusterService(context, operations, caller));
  addService(server, "OperationService", (caller) =>
    operationService(context, operations, { caller, resumesByItself }),
  );
  addService(server, "ImageService", (caller) => imageService(context, caller));
  const names = ["", "slipway.v1.ClusterService", "slipway.v1.OperationService", "slipway.v1.ImageService"];
  const health = new HealthImplementation(Object.fromEntries(names.map((name) => [name, "SERVING"])));
  health.addToServer(server);
  reflection().addToServer(server);
  try {
    return { server, health, ports: await Promise.all(addresses.map((address) => bind(server, address))) };
  } catch (error) {
    server.forceShutdown();
    throw error;
  }
}
