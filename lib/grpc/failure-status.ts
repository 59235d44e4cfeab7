import { Metadata, type StatusObject, status } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { NOT_PERMITTED } from "../config/access-scope.js";
import { failureCodec } from "../contracts/codecs.js";
import type { Failure, FailureKind, Problem } from "../contracts/types.js";
import { failed, fromFailure, messageOf, problem, summarise, toFailure, transient } from "../errors.js";
import { TOO_MANY_CALLS } from "../service/memory-quota.js";

const TRAILER = "slipway-failure-bin";
// HTTP/2 drops a call whose trailers are too large, which for most gRPC libraries is 8 KiB in all.
const TRAILER_BYTES = { own: 32_000, other: 2_000 };
const DETAILS_CHARACTERS = 1_000;

export const UNAUTHENTICATED = "UNAUTHENTICATED";
const CODES_OF_PROBLEMS: Record<string, status> = {
  [UNAUTHENTICATED]: status.UNAUTHENTICATED,
  [NOT_PERMITTED]: status.PERMISSION_DENIED,
  [TOO_MANY_CALLS]: status.RESOURCE_EXHAUSTED,
};

const CODES: Partial<Record<FailureKind, status>> = {
  FAILURE_KIND_INPUT: status.INVALID_ARGUMENT,
  FAILURE_KIND_REFUSED: status.FAILED_PRECONDITION,
  FAILURE_KIND_TRANSIENT: status.UNAVAILABLE,
  FAILURE_KIND_NOT_FOUND: status.NOT_FOUND,
};

function encodeWithinLimit({ kind, problems }: Failure, limit: number): Uint8Array {
  for (let kept = problems.length; ; kept = Math.floor(kept * 0.8)) {
    const more = problem({ code: "MORE_PROBLEMS", message: `and ${problems.length - kept} more problems` });
    const shown = kept < problems.length ? [...problems.slice(0, kept), more] : problems;
    const bytes = failureCodec.encode({ kind, problems: shown });
    if (bytes.length <= limit) return bytes;
  }
}

export function toStatus(error: unknown, { isOwnClient = false } = {}): StatusObject {
  const failure = toFailure(error);
  const metadata = new Metadata();
  metadata.set(TRAILER, Buffer.from(encodeWithinLimit(failure, TRAILER_BYTES[isOwnClient ? "own" : "other"])));
  const lines = failure.problems.map((each) => summarise(each) + (each.next ? `. Next: ${each.next}` : ""));
  const details = Buffer.from(lines.join("\n").slice(0, DETAILS_CHARACTERS)).toString();
  const code = CODES_OF_PROBLEMS[failure.problems[0]?.code ?? ""] ?? CODES[failure.kind] ?? status.INTERNAL;
  metadata.set("grpc-status-details-bin", standardDetails(code, details, failure));
  return { code, details, metadata };
}

export function fromStatus(error: unknown, address: string): Error {
  const { code, details, metadata } = error as Partial<StatusObject>;
  const [trailer] = metadata?.get(TRAILER) ?? [];
  if (trailer instanceof Buffer) return fromFailure(failureCodec.decode(trailer));
  // A server that shuts down cancels its calls.
  if (code !== status.UNAVAILABLE && code !== status.CANCELLED)
    return failed({ code: "CALL_FAILED", message: details ?? messageOf(error) });
  return transient({
    code: "SERVER_UNREACHABLE",
    message: `cannot reach the Slipway server at ${address}: ${details?.replace(/\.? *Resolution note: *$/, "")}`,
    next: "check the address and tlsCa, and that `slipway serve` is running there",
  });
}

const VIOLATIONS_AT_MOST = 6;
const DESCRIPTION_CHARACTERS = 160;

/** The problem codes that are about each field of a request. */
const CODES_BY_FIELD: Record<string, string[]> = {
  clusterfile: ["NO_CLUSTERFILE"],
  cluster: ["WRONG_CLUSTER", "CLUSTER_NOT_NAMED", "INVALID_CLUSTER_NAME"],
  request_id: ["REQUEST_ID_REUSED"],
  deadlines: ["INVALID_DEADLINE"],
  page_token: ["INVALID_PAGE_TOKEN"],
  since: ["INVALID_TIME"],
  image: ["NO_IMAGE", "APP_IMAGE", "IMAGE_NOT_FOUND"],
  name: ["BAD_IMAGE_NAME"],
  chunk: ["EMPTY_ARCHIVE"],
  policy: ["INVALID_POLICY"],
  pool: ["INVALID_POOL"],
  lifetime_seconds: ["INVALID_LIFETIME"],
  names: ["INVALID_HOST_NAME"],
  "goal.workload": ["INVALID_WORKLOAD", "WORKLOAD_NOT_FOUND"],
  "goal.replicas": ["INVALID_REPLICAS"],
  "access.metad": ["INVALID_METAD"],
  "access.metad_tls": ["INVALID_TLS"],
  backup: ["WRONG_POOL"],
};

const fieldOf = ({ file, code }: Problem): string =>
  file ? "clusterfile" : (Object.entries(CODES_BY_FIELD).find(([, codes]) => codes.includes(code))?.[0] ?? "");

/** Encodes a message whose fields are all strings or messages, given in the order of their numbers. */
function message(...fields: [number: number, value: string | Uint8Array][]): Uint8Array {
  const writer = protobuf.Writer.create();
  for (const [number, value] of fields) writer.uint32(number * 8 + 2).bytes(Buffer.from(value));
  return writer.finish();
}

const packed = (type: string, value: Uint8Array): [number, Uint8Array] => [
  3,
  message([1, `type.googleapis.com/google.rpc.${type}`], [2, value]),
];

/** Encodes a google.rpc.Status with an ErrorInfo and, for bad input, a BadRequest. */
function standardDetails(code: number, text: string, { kind, problems }: Failure): Buffer {
  const violationOf = (problem: Problem): Uint8Array =>
    message([1, fieldOf(problem)], [2, summarise(problem).slice(0, DESCRIPTION_CHARACTERS)], [3, problem.code]);
  const violations = problems.slice(0, VIOLATIONS_AT_MOST).map((each): [number, Uint8Array] => [1, violationOf(each)]);
  const info = packed("ErrorInfo", message([1, problems[0]?.code ?? ""], [2, "slipway.io"]));
  const details = kind === "FAILURE_KIND_INPUT" ? [info, packed("BadRequest", message(...violations))] : [info];
  return Buffer.concat([Buffer.of(8, code), message([2, text], ...details)]);
}
