import protobuf from "protobufjs";
import type { Failure } from "../contracts/types.js";
import { summarise } from "../errors/slipway-error.js";

const VIOLATIONS_AT_MOST = 6;
const DESCRIPTION_CHARACTERS = 160;

// The fields of requests, by the code of what can be wrong with them.
const FIELDS: Record<string, string> = {
  ...{
    NO_CLUSTERFILE: "clusterfile",
    WRONG_CLUSTER: "cluster",
    CLUSTER_NOT_NAMED: "cluster",
    INVALID_CLUSTER_NAME: "cluster",
  },
  ...{
    REQUEST_ID_REUSED: "request_id",
    INVALID_DEADLINE: "deadlines",
    INVALID_PAGE_TOKEN: "page_token",
    INVALID_TIME: "since",
  },
  ...{
    NO_IMAGE: "image",
    APP_IMAGE: "image",
    IMAGE_NOT_FOUND: "image",
    BAD_IMAGE_NAME: "name",
    EMPTY_ARCHIVE: "chunk",
  },
  ...{
    INVALID_POLICY: "policy",
    INVALID_POOL: "pool",
    INVALID_LIFETIME: "lifetime_seconds",
    INVALID_HOST_NAME: "names",
  },
  ...{ INVALID_WORKLOAD: "goal.workload", WORKLOAD_NOT_FOUND: "goal.workload", INVALID_REPLICAS: "goal.replicas" },
  ...{ INVALID_METAD: "access.metad", INVALID_TLS: "access.metad_tls", WRONG_POOL: "backup" },
};

/** A message whose fields are all strings or messages, given in the order of their numbers. */
function message(...fields: [number: number, value: string | Uint8Array][]): Uint8Array {
  const writer = protobuf.Writer.create();
  for (const [number, value] of fields) writer.uint32(number * 8 + 2).bytes(Buffer.from(value));
  return writer.finish();
}

const packed = (type: string, value: Uint8Array): [number, Uint8Array] => [
  3,
  message([1, `type.googleapis.com/google.rpc.${type}`], [2, value]),
];

/** A google.rpc.Status with an ErrorInfo and, for bad input, a BadRequest. */
export function standardDetails(code: number, text: string, { kind, problems }: Failure): Buffer {
  const violations = problems.slice(0, VIOLATIONS_AT_MOST).map((problem): [number, Uint8Array] => {
    const field = problem.file ? "clusterfile" : (FIELDS[problem.code] ?? "");
    return [1, message([1, field], [2, summarise(problem).slice(0, DESCRIPTION_CHARACTERS)], [3, problem.code])];
  });
  const info = packed("ErrorInfo", message([1, problems[0]?.code ?? ""], [2, "slipway.io"]));
  const details = kind === "FAILURE_KIND_INPUT" ? [info, packed("BadRequest", message(...violations))] : [info];
  return Buffer.concat([Buffer.of(8, code), message([2, text], ...details)]);
}
