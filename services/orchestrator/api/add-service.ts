import { once } from "node:events";
import type {
  Metadata,
  Server,
  ServerReadableStream,
  ServerUnaryCall,
  ServerWritableStream,
  StatusObject,
  sendUnaryData,
  UntypedHandleCall,
} from "@grpc/grpc-js";
import { badInput, fromFailure, type ProblemFields, toFailure } from "../../../lib/errors.js";
import { toStatus } from "../../../lib/grpc/failure-status.js";
import {
  type ApiMethod,
  type ApiServices,
  CALLER_METADATA,
  serviceDefinition,
} from "../../../lib/grpc/service-definition.js";
import { checkRequestSize } from "./check-request-size.js";

type Call = ServerUnaryCall<Buffer, object> | ServerReadableStream<Buffer, object>;
type Handler = (request: object, signal: AbortSignal) => unknown;

/** Hooks around each call. The call's answer waits for them. */
export interface CallHooks {
  /** Runs before a call's first request is decoded, and may refuse it by throwing. */
  received(metadata: Metadata, bytes: number): void;
  succeeded(metadata: Metadata, response: unknown): Promise<void>;
  /** This hook must not reject. */
  failed(metadata: Metadata, error: unknown): Promise<void>;
  /** Runs once the handler has ended, which may be long after the caller has gone. */
  ended(metadata: Metadata): void;
}

function adapt(
  method: ApiMethod,
  handlerFor: (metadata: Metadata) => Handler,
  hooks: CallHooks | undefined,
): UntypedHandleCall {
  const statusOf = async ({ metadata }: Call, error: unknown): Promise<StatusObject> => {
    const failure = fromFailure(toFailure(error, { place: { method: method.path.slice(1) } }));
    await hooks?.failed(metadata, error);
    return toStatus(failure, { isOwnClient: metadata.get(CALLER_METADATA).length > 0 });
  };
  const decode = ({ metadata }: Call, bytes: Buffer, isFirst: boolean): object => {
    if (isFirst) hooks?.received(metadata, bytes.length);
    checkRequestSize(method.requestType, bytes);
    return method.requestDeserialize(bytes);
  };
  async function* requestsOf(call: ServerReadableStream<Buffer, object>): AsyncGenerator<object> {
    let count = 0;
    for await (const bytes of call.iterator({ destroyOnReturn: false })) yield decode(call, bytes, count++ === 0);
  }
  const cancellationOf = (call: Call): AbortSignal => {
    const cancelled = new AbortController();
    call.on("cancelled", () => cancelled.abort());
    return cancelled.signal;
  };
  const handle = (call: Call, signal: AbortSignal): unknown =>
    handlerFor(call.metadata)("request" in call ? decode(call, call.request, true) : requestsOf(call), signal);

  if (!method.responseStream) {
    return async (call: Call, respond: sendUnaryData<unknown>): Promise<void> => {
      try {
        const response = await handle(call, cancellationOf(call));
        await hooks?.succeeded(call.metadata, response);
        respond(null, response);
      } catch (error) {
        respond(await statusOf(call, error));
      } finally {
        hooks?.ended(call.metadata);
      }
    };
  }
  return async (call: ServerWritableStream<Buffer, object>): Promise<void> => {
    const signal = cancellationOf(call);
    try {
      for await (const response of (await handle(call, signal)) as AsyncIterable<object>) {
        if (!call.write(response)) await once(call, "drain", { signal });
      }
      await hooks?.succeeded(call.metadata, undefined);
      call.end();
    } catch (error) {
      if (!signal.aborted) call.emit("error", await statusOf(call, error));
    } finally {
      hooks?.ended(call.metadata);
    }
  };
}

/** Calls `implement` again for each call, so that the service can be bound to its caller. */
export function addService<Name extends keyof ApiServices>(
  server: Server,
  service: Name,
  implement: (metadata: Metadata) => ApiServices[Name],
  hooks?: CallHooks,
): void {
  const methods = Object.entries(serviceDefinition(service));
  const handlers = methods.map(([name, method]) => [
    name,
    adapt(method, (metadata) => Reflect.get(implement(metadata), name) as Handler, hooks),
  ]);
  // The handlers decode requests themselves, after checking what that would cost.
  const undecoded = methods.map(([name, method]) => [
    name,
    { ...method, requestDeserialize: (bytes: Buffer) => bytes },
  ]);
  server.addService(Object.fromEntries(undecoded), Object.fromEntries(handlers));
}

/** The first message of an upload says what it is for. `content` yields the bytes of all the messages. */
export async function splitUpload<Piece>(
  pieces: AsyncIterable<Piece>,
  bytesOf: (piece: Piece) => Uint8Array,
  ifEmpty: ProblemFields = { code: "EMPTY_REQUEST", message: "nothing was sent", next: "send at least one message" },
): Promise<{ first: Piece; content: AsyncGenerator<Uint8Array> }> {
  const rest = pieces[Symbol.asyncIterator]();
  const first = await rest.next();
  if (first.done) throw badInput(ifEmpty);
  async function* content(): AsyncGenerator<Uint8Array> {
    for (let piece = first; !piece.done; piece = await rest.next()) yield bytesOf(piece.value);
  }
  return { first: first.value, content: content() };
}
