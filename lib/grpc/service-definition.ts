import type { MethodDefinition } from "@grpc/grpc-js";
import type { Method, Type } from "protobufjs";
import { codec, contracts } from "../contracts/codec.js";
import type { ClusterService, ImageService, OperationService, RegistryService } from "../contracts/types.js";

export interface ApiServices {
  ClusterService: ClusterService;
  OperationService: OperationService;
  ImageService: ImageService;
  RegistryService: RegistryService;
}

/** This metadata names the caller for the audit trail. Only the owner's socket trusts it. */
export const CALLER_METADATA = "slipway-caller-bin";
/** This metadata holds public keys in PEM. The call then uses only images that one of them has signed. */
export const TRUSTED_KEYS_METADATA = "slipway-trusted-keys-bin";

/**
 * Stands for a free port on loopback, through which a server's console calls the API of its own process. It needs a
 * token like any other port, but has no TLS, since the server's certificate need not name loopback.
 */
export const CONSOLE_API_ADDRESS = "console";

export const MAX_MESSAGE_BYTES: number = 64 * 1024 * 1024;

export type ApiMethod = MethodDefinition<object, object> & { requestType: Type };

function define(service: string, method: Method): [string, ApiMethod] {
  const [request, response] = [codec(method.requestType), codec(method.responseType)];
  const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  return [
    method.name.replace(/^./, (first) => first.toLowerCase()),
    {
      path: `/slipway.v1.${service}/${method.name}`,
      requestType: contracts().lookupType(`slipway.v1.${method.requestType}`),
      requestStream: method.requestStream ?? false,
      responseStream: method.responseStream ?? false,
      requestSerialize: (message) => asBuffer(request.encode(message)),
      requestDeserialize: request.decode,
      responseSerialize: (message) => asBuffer(response.encode(message)),
      responseDeserialize: response.decode,
    },
  ];
}

/** Returns a service's methods, under the names that its generated interface gives them. */
export function serviceDefinition(service: keyof ApiServices): Record<string, ApiMethod> {
  const { methodsArray } = contracts().lookupService(`slipway.v1.${service}`);
  return Object.fromEntries(methodsArray.map((method) => define(service, method)));
}
