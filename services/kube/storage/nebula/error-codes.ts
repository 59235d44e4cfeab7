import { failed, hasProblem, type SlipwayError, transient } from "../../../../lib/errors.js";

const AGAIN = "run the same command again";
const SEE_LOG = "read metad's log";

// Marks an error after which a fresh read and the same step may well succeed.
const TRANSIENT = true;
const CODES: Record<number, [name: string, meaning: string, next: string, isTransient?: boolean]> = {
  [-1]: ["DISCONNECTED", "it lost a connection", AGAIN, TRANSIENT],
  [-2]: ["FAIL_TO_CONNECT", "it could not make a connection", AGAIN, TRANSIENT],
  [-3]: ["RPC_FAILURE", "one of its own calls failed", AGAIN, TRANSIENT],
  [-4]: ["LEADER_CHANGED", "it is not the leader", AGAIN, TRANSIENT],
  [-5]: ["SPACE_NOT_FOUND", "there is no such space", AGAIN],
  [-13]: ["MACHINE_NOT_FOUND", "the host is not registered", "see SHOW HOSTS"],
  [-14]: ["ZONE_NOT_FOUND", "there is no such zone", "make the zone, or keep storaged's pods off its nodes"],
  [-17]: ["KEY_NOT_FOUND", "it has no such record", SEE_LOG],
  [-2001]: ["NO_HOSTS", "a host is not registered", "see SHOW HOSTS", TRANSIENT],
  [-2002]: ["EXISTED", "a host is registered already", "see SHOW HOSTS", TRANSIENT],
  [-2008]: ["CONFLICT", "a host holds partitions, or a space would be left with too few zones", "keep more replicas"],
  [-2009]: ["INVALID_PARM", "it found the request invalid", SEE_LOG],
  [-2010]: [
    "WRONGCLUSTER",
    "the host belongs to another NebulaGraph cluster",
    "delete the volume claim that it reuses",
  ],
  [-2016]: ["RELATED_SPACE_EXISTS", "a host still holds partitions", AGAIN],
  [-2044]: ["ADD_JOB_FAILURE", "it could not store the job", SEE_LOG],
  [-2046]: ["SAVE_JOB_FAILURE", "it could not change the job's state", SEE_LOG],
  [-2047]: ["BALANCER_FAILURE", "its balancer could not make a plan", SEE_LOG],
  [-2050]: ["JOB_NOT_IN_SPACE", "the space has no such job", AGAIN],
  [-2051]: ["JOB_NEED_RECOVER", "an earlier data job of the space has failed", "recover or stop that job"],
  [-2052]: ["JOB_ALREADY_FINISH", "the job has finished", AGAIN],
  [-2053]: ["JOB_SUBMITTED", "the job was accepted, and has no result", SEE_LOG],
  [-2054]: ["JOB_NOT_STOPPABLE", "the job cannot be stopped", "wait until it ends"],
  [-2082]: ["HOST_CAN_NOT_BE_ADDED", "another service of NebulaGraph has that address", "check storaged's port"],
  [-3002]: ["KEY_HAS_EXISTS", "a zone is left over from an earlier host of that name", "drop that zone"],
  [-3061]: ["CLIENT_SERVER_INCOMPATIBLE", "it does not accept clients of version 3", "check its client_white_list"],
  [-3531]: ["LEADER_LEASE_FAILED", "its lease as leader has lapsed", AGAIN, TRANSIENT],
  [-8000]: ["UNKNOWN", "it met an error that it has no name for", SEE_LOG],
};

export const NOT_LEADER: number[] = [-4, -3531];

export function describeCode(code: number): string {
  const [name, meaning] = CODES[code] ?? [];
  return name ? `${meaning} (E_${name}, ${code})` : `error ${code}`;
}

/** The error's code is METAD_ followed by metad's own name for it. */
export function metadError(method: string, code: number): SlipwayError {
  const [name = "ERROR", , next = SEE_LOG, isTransient] = CODES[code] ?? [];
  const message = `metad refused ${method}: ${describeCode(code)}`;
  return (isTransient ? transient : failed)({ code: `METAD_${name}`, message, next });
}

/** Resolves to undefined if metad answers with one of these errors. */
export function unlessMetad<T>(names: string[], call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => {
    if (names.some((name) => hasProblem(error, `METAD_${name}`))) return undefined;
    throw error;
  });
}
