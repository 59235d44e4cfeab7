import type { StorageJob } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { unlessMetad } from "./error-codes.js";
import type { MetadClient } from "./metad-client.js";
import { JOB_OP, JOB_STATUS, JOB_TYPE, type JobDesc, runAdminJob } from "./protocol.js";
import { Reader } from "./thrift-binary.js";

const [STOP, I16, I64, BYTES] = [0, 4, 6, 8];

function varint(reader: Reader): number {
  let value = 0;
  for (let weight = 1; ; weight *= 128) {
    const byte = reader.byte();
    value += (byte & 127) * weight;
    if (byte < 128) return value;
  }
}

function signed(reader: Reader): number {
  const zigzag = varint(reader);
  return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
}

/** Returns the values by field id, and reads only as far as the fields are integers and strings. */
export function readCompactStruct(bytes: Buffer): Map<number, number | string> {
  const [reader, fields] = [new Reader(bytes), new Map<number, number | string>()];
  let id = 0;
  for (let header = reader.byte(); header !== STOP; header = reader.byte()) {
    const [step, tag] = [header >> 4, header & 15];
    id = step === 0 ? signed(reader) : id + step;
    if (tag === BYTES) fields.set(id, reader.take(varint(reader)).toString());
    else if (tag >= I16 && tag <= I64) fields.set(id, signed(reader));
    else break;
  }
  return fields;
}

const MOVE = { id: 1, route: 2, result: 3 };
const [MOVED, MOVING] = [0, 2];

export interface Move {
  /** Names the partition, its source and its destination. */
  description: string;
  hasEnded: boolean;
  hasSucceeded: boolean;
}

export interface MetadJob extends Omit<JobDesc, "paras"> {
  /** The job's type and parameters. */
  work: string;
  moves: Move[];
}

export const workOf = (type: number, parameters: string[]): string => [type, ...parameters.toSorted()].join(" ");
export const movesData = ({ type }: { type: number }): boolean =>
  type === JOB_TYPE.withinZones || type === JOB_TYPE.acrossZones;
export const isActive = ({ status }: MetadJob): boolean =>
  status === JOB_STATUS.queued || status === JOB_STATUS.running;

/** A failed data job blocks every later one. */
export const isOpen = (job: MetadJob): boolean => movesData(job) && (isActive(job) || job.status === JOB_STATUS.failed);

function readMove(blob: Buffer): Move {
  const fields = readCompactStruct(blob);
  const result = fields.get(MOVE.result) ?? MOVED;
  const description = `partition ${String(fields.get(MOVE.id)).split(":").at(-1)}: ${fields.get(MOVE.route)}`;
  return { description, hasEnded: result !== MOVING, hasSucceeded: result === MOVED };
}

/** When one data job is shown, its parameters are followed by its moves and then by the number of parameters. */
function readJob({ paras, ...job }: JobDesc, isShown: boolean): MetadJob {
  const count = isShown && movesData(job) ? Number(String(paras.at(-1))) : Number.NaN;
  const [own, moves] = count < paras.length ? [paras.slice(0, count), paras.slice(count, -1)] : [paras, []];
  return { ...job, work: workOf(job.type, own.map(String)), moves: moves.map(readMove) };
}

/** The jobs of one space. */
export class Jobs {
  constructor(
    readonly metad: MetadClient,
    readonly space: number,
  ) {}

  /** Lists the jobs, newest first. */
  async list(): Promise<MetadJob[]> {
    const { result } = await this.metad.read(runAdminJob, this.request(JOB_OP.showAll, []));
    return result.jobs.map((job) => readJob(job, false)).sort((a, b) => b.id - a.id);
  }

  /** Finds the first job for this work that was submitted after the record was written. */
  async find({ work, after }: StorageJob): Promise<MetadJob | undefined> {
    return (await this.list()).findLast((job) => job.id > after && job.work === work);
  }

  async show(id: number): Promise<MetadJob> {
    const { result } = await this.metad.read(runAdminJob, this.request(JOB_OP.show, [String(id)]));
    return readJob(required(result.jobs[0], `metad's job ${id}`), true);
  }

  /** The returned id may belong to another job that is already running. */
  async add(type: number, parameters: string[]): Promise<number> {
    return (await this.metad.write(runAdminJob, this.request(JOB_OP.add, parameters, type))).result.id;
  }

  async stop(id: number): Promise<boolean> {
    const stopping = this.metad.write(runAdminJob, this.request(JOB_OP.stop, [String(id)]));
    return (await unlessMetad(["JOB_ALREADY_FINISH", "JOB_NOT_STOPPABLE", "SAVE_JOB_FAILURE"], stopping)) !== undefined;
  }

  async recover(id: number): Promise<boolean> {
    return (await this.metad.write(runAdminJob, this.request(JOB_OP.recover, [String(id)]))).result.recovered > 0;
  }

  private request(op: number, paras: string[], type = 0): { space: number; op: number; type: number; paras: string[] } {
    return { space: this.space, op, type, paras };
  }
}
