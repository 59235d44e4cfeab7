import { once } from "node:events";
import type {
  MethodDefinition,
  Server,
  ServerReadableStream,
  ServerUnaryCall,
  ServerWritableStream,
  sendUnaryData,
  UntypedHandleCall,
} from "@grpc/grpc-js";
import { toStatus } from "./failure-status.js";
import { type ApiServices, CALLER_METADATA, serviceDefinition } from "./service-definition.js";

type Call = ServerUnaryCall<object, object> | ServerReadableStream<object, object>;
type Handler = (request: object, signal: AbortSignal) => unknown;

function callerOf(call: Call): string {
  const [given] = call.metadata.get(CALLER_METADATA);
  const name = given?.toString().replace(/\p{C}/gu, "").slice(0, 200);
  return name || `anonymous (${call.getPeer()})`;
}

function adapt(method: MethodDefinition<object, object>, handlerFor: (caller: string) => Handler): UntypedHandleCall {
  const start = (call: Call): { answer: Promise<unknown>; signal: AbortSignal } => {
    const cancelled = new AbortController();
    call.on("cancelled", () => cancelled.abort());
    const request = "request" in call ? call.request : call.iterator({ destroyOnReturn: false });
    const answer = Promise.resolve().then(() => handlerFor(callerOf(call))(request, cancelled.signal));
    return { answer, signal: cancelled.signal };
  };
  if (!method.responseStream) {
    return (call: Call, respond: sendUnaryData<unknown>): void => {
      start(call).answer.then(
        (response) => respond(null, response),
        (error: unknown) => respond(toStatus(error)),
      );
    };
  }
  return async (call: ServerWritableStream<object, object>): Promise<void> => {
    const { answer, signal } = start(call);
    try {
      for await (const response of (await answer) as AsyncIterable<object>) {
        if (!call.write(response)) await once(call, "drain", { signal });
      }
      call.end();
    } catch (error) {
      if (!signal.aborted) call.emit("error", toStatus(error));
    }
  };
}

/** `implement` is asked for the service anew for each call, with the name that the caller gave. */
export function addService<Name extends keyof ApiServices>(
  server: Server,
  service: Name,
  implement: (caller: string) => ApiServices[Name],
): void {
  const definition = serviceDefinition(service);
  const handlers = Object.entries(definition).map(([name, method]) => [
    name,
    adapt(method, (caller) => Reflect.get(implement(caller), name) as Handler),
  ]);
  server.addService(definition, Object.fromEntries(handlers));
}
