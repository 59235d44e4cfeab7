import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { badInput, hasProblem, messageOf, notFound, toFailure } from "../../lib/errors.js";
import type { Api } from "../../lib/grpc/connect-api.js";
import { UNAUTHENTICATED } from "../../lib/grpc/failure-status.js";
import { type ApiMethod, type ApiServices, serviceDefinition } from "../../lib/grpc/service-definition.js";
import type { ConsoleSession } from "./sessions.js";

/** The calls that start an operation. From the console, each must name the digest of the plan that was shown. */
const APPROVALS = ["apply", "upgrade", "upkeep", "repair", "renewCertificates"] as const;

/** The only calls that the page may make. None of them returns a credential, or runs a command of the caller's. */
const OFFERED: { [Service in keyof ApiServices]?: { client: keyof Api; calls: (keyof ApiServices[Service])[] } } = {
  ClusterService: {
    client: "clusters",
    calls: ["listClusters", "getClusterCheck", "getCluster", "listBackups", "plan", ...APPROVALS],
  },
  OperationService: {
    client: "operations",
    calls: [
      ...(["getCaller", "listAudit", "listOperations", "getOperation", "watchOperation"] as const),
      ...(["cancelOperation", "resumeOperation"] as const),
    ],
  },
  ImageService: { client: "images", calls: ["listImages"] },
};

const SMALL_REQUEST_BYTES: number = 16 * 1024;
const CLUSTERFILE_REQUEST_BYTES: number = 16 * 1024 * 1024;
// A proxy closes a connection that stays silent, and a step can take many minutes.
const HEARTBEAT_MS = 15_000;

interface OfferedCall {
  client: keyof Api;
  name: string;
  method: ApiMethod;
}

/** Each offered call, by a name such as ClusterService/Plan. */
export function offeredCalls(): Map<string, OfferedCall> {
  const offered = Object.entries(OFFERED).flatMap(([service, { client, calls }]) =>
    Object.entries(serviceDefinition(service as keyof ApiServices))
      .filter(([name]) => calls.some((each) => each === name))
      .map(([name, method]) => [method.path.replace("/slipway.v1.", ""), { client, name, method }] as const),
  );
  return new Map(offered);
}

const malformed = (message: string): Error =>
  badInput({ code: "MALFORMED_REQUEST", message, next: "reload the console's page" });

export async function readJson(
  request: IncomingMessage,
  limit = SMALL_REQUEST_BYTES,
): Promise<Record<string, unknown>> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > limit) {
      const message = `the request has more than ${limit} bytes`;
      throw badInput({ code: "REQUEST_TOO_LARGE", message, next: "send less, or use the command line" });
    }
    chunks.push(chunk);
  }
  let body: unknown;
  try {
    body = JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    // The parser's own message could quote a password.
    throw malformed("the request is not JSON");
  }
  if (typeof body !== "object" || body === null || Array.isArray(body)) throw malformed("the request is not an object");
  return body as Record<string, unknown>;
}

export function sendJson(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

/** Writes one JSON value on each line: `{message}` for each message, and then `{ended}` or `{failure}`. */
async function sendStream(response: ServerResponse, messages: AsyncIterable<object>, left: AbortSignal): Promise<void> {
  response.writeHead(200, { "content-type": "application/x-ndjson", "x-accel-buffering": "no" }).flushHeaders();
  const heartbeat = setInterval(() => response.write("\n"), HEARTBEAT_MS);
  try {
    for await (const message of messages) {
      if (!response.write(`${JSON.stringify({ message })}\n`)) await once(response, "drain", { signal: left });
    }
    response.end(left.aborted ? "" : '{"ended":true}\n');
  } catch (error) {
    response.end(left.aborted ? "" : `${JSON.stringify({ failure: toFailure(error) })}\n`);
    throw error;
  } finally {
    clearInterval(heartbeat);
  }
}

async function readRequest(
  { name, method }: OfferedCall,
  isAllowed: boolean,
  request: IncomingMessage,
): Promise<Record<string, unknown>> {
  const isApproval = APPROVALS.some((each) => each === name);
  // A call that the role does not allow still goes to the API, which refuses it and audits the refusal.
  const mayHoldFile = isAllowed && (isApproval || name === "plan");
  const body = await readJson(request, mayHoldFile ? CLUSTERFILE_REQUEST_BYTES : undefined);
  try {
    method.requestType.fromObject(body);
  } catch (error) {
    throw malformed(`the request does not fit the call: ${messageOf(error)}`);
  }
  if (isApproval && !(typeof body.planDigest === "string" && body.planDigest))
    throw malformed("the console starts an operation only by the digest of its plan");
  return body;
}

/** Passes a call of the page to the API under the session's own credentials, and passes the answer back. */
export async function relayCall(
  { calls, path, session }: { calls: Map<string, OfferedCall>; path: string; session: ConsoleSession },
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const call = calls.get(path);
  if (!call)
    throw notFound({ code: "NOT_IN_CONSOLE", message: "the console has no such call", next: "use the gRPC API" });
  const left = new AbortController();
  const leave = (): void => left.abort();
  response.once("close", leave);
  session.ended.addEventListener("abort", leave);
  try {
    const body = await readRequest(call, session.caller.calls.includes(path), request);
    const answer: unknown = Reflect.get(session.access.api()[call.client], call.name)(body, left.signal);
    if (call.method.responseStream) await sendStream(response, answer as AsyncIterable<object>, left.signal);
    else sendJson(response, 200, (await answer) as object);
  } catch (error) {
    // The caller has been removed, or its token has expired or been replaced.
    if (hasProblem(error, UNAUTHENTICATED)) session.end();
    if (!response.headersSent) throw error;
  } finally {
    session.ended.removeEventListener("abort", leave);
  }
}
