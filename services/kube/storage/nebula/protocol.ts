import { bool, bytes, i32, list, struct, text, type ValueOf, type WireType } from "./thrift-binary.js";
import type { Method } from "./thrift-connection.js";

export const JOB_OP = { add: 1, showAll: 2, show: 3, stop: 4, recover: 5 } as const;
export const JOB_TYPE = { withinZones: 6, leaders: 9, acrossZones: 10 } as const;
export const JOB_STATUS = { queued: 1, running: 2, finished: 3, failed: 4, stopped: 5 } as const;
export const HOST_LIST = { meta: 2, storage: 3 } as const;
export const ONLINE = 0;

const hostAddr = struct({ host: [1, text], port: [2, i32] });
const jobDesc = struct({ id: [2, i32], type: [3, i32], paras: [4, list(bytes)], status: [5, i32], code: [8, i32] });
export type HostAddr = ValueOf<typeof hostAddr>;
export type JobDesc = ValueOf<typeof jobDesc>;

export interface Answer {
  code: number;
  leader: HostAddr;
}

const answer = { code: [1, i32], leader: [2, hostAddr] } as const;
// This is the only response whose leader is not its second field.
const executed = struct({ code: [1, i32], leader: [3, hostAddr] });
const nothing = struct({});
const hosts = struct({ hosts: [1, list(hostAddr)] });

const method = <Request, Response extends Answer>(
  name: string,
  request: WireType<unknown, Request>,
  response: WireType<Response, never>,
): Method<Request, Response> => ({ name, request, response });

export const verifyClientVersion = method(
  "verifyClientVersion",
  struct({ clientVersion: [1, text], host: [2, hostAddr], buildVersion: [3, text] }),
  struct({ ...answer, message: [3, text] }),
);

export const listSpaces = method(
  "listSpaces",
  nothing,
  struct({ ...answer, spaces: [3, list(struct({ name: [2, text] }))] }),
);

const spaceDesc = struct({ partitionCount: [2, i32], replicaFactor: [3, i32], zones: [7, list(text)] });
export const getSpace = method(
  "getSpace",
  struct({ name: [1, text] }),
  struct({ ...answer, space: [3, struct({ id: [1, i32], properties: [2, spaceDesc] })] }),
);

export const listHosts = method(
  "listHosts",
  struct({ type: [1, i32] }),
  struct({ ...answer, hosts: [3, list(struct({ address: [1, hostAddr], status: [2, i32], version: [8, text] }))] }),
);

export const listZones = method(
  "listZones",
  nothing,
  struct({ ...answer, zones: [3, list(struct({ name: [1, text], hosts: [2, list(hostAddr)] }))] }),
);

export const listParts = method(
  "listParts",
  struct({ space: [1, i32], ids: [2, list(i32)] }),
  struct({ ...answer, parts: [3, list(struct({ id: [1, i32], leader: [2, hostAddr], peers: [3, list(hostAddr)] }))] }),
);

export const addHosts = method("addHosts", hosts, executed);
export const dropHosts = method("dropHosts", hosts, executed);
export const addHostsIntoZone = method(
  "addHostsIntoZone",
  struct({ hosts: [1, list(hostAddr)], zone: [2, text], isNew: [3, bool] }),
  executed,
);

export const runAdminJob = method(
  "runAdminJob",
  struct({ space: [1, i32], op: [2, i32], type: [3, i32], paras: [4, list(text)] }),
  struct({ ...answer, result: [3, struct({ id: [1, i32], jobs: [2, list(jobDesc)], recovered: [4, i32] })] }),
);
