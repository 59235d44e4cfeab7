import type { V1StatefulSet } from "@kubernetes/client-node";
import type { StorageAccess, StorageGoal, StorageJob } from "../../../../lib/contracts/types.js";
import type { ProblemFields } from "../../../../lib/errors.js";
import type { Workload } from "./workload.js";

/** A replica that the database has registered. */
export interface Member {
  ordinal: number;
  online: boolean;
  /** Empty if it is a zone by itself. */
  zone: string;
}

export interface Partition {
  id: number;
  /** Ordinals. */
  holders: number[];
  hasLeader: boolean;
}

/** Data that is placed and moved as one. */
export interface Space {
  id: number;
  name: string;
  replicaFactor: number;
  /** The members that may be given its partitions. */
  eligible: Member[];
  partitions: Partition[];
}

export interface Placement {
  members: Member[];
  spaces: Space[];
}

export interface Job {
  kind: "drain" | "balance" | "leaders";
  space: Space;
  /** The ordinals that a drain empties. Never none. */
  leaving: number[];
}

/** What a database needs of the step that it works for. */
export interface Supervisor {
  readonly signal: AbortSignal;
  readonly stallMs: number;
  readonly remainingMs: number;
  readonly lastJob: StorageJob | undefined;
  remember(job: StorageJob): Promise<void>;
  /** Call it before each write. */
  confirm(): Promise<void>;
  /** Call it before each start of a job. It throws unless the job is safe. */
  requireSafe(job: Job): Promise<void>;
  /** For those who watch. */
  report(status: string): void;
  /** For the step's log. */
  note(line: string): void;
}

/** The side of a database that knows where its data is. */
export interface Store {
  /** Never from a cache. It refuses a database whose members are not the workload's pods. */
  read(): Promise<Placement>;
  register(members: Omit<Member, "online">[]): Promise<void>;
  /** The database must refuse it for a member that holds data. */
  drop(ordinals: number[]): Promise<void>;
  /** Sees the supervisor's last job to its end if it is this one, or else a new one. */
  run(job: Job, supervisor: Supervisor): Promise<void>;
  /** Stops the supervisor's last job, unless it has ended. */
  abandon(supervisor: Supervisor): Promise<void>;
  /** Whether a job of anyone's may still change where the space's partitions are. */
  mayMove(space: Space): Promise<boolean>;
  /** In words: a data job of the space that is under way or has failed. */
  openJob(space: Space): Promise<string | undefined>;
  close(): void;
}

export interface OperatorState {
  /** What its resource asks for. */
  replicas: number;
  balances: boolean;
  isIdle: boolean;
  /** It changes whenever the operator gets any further. */
  status: string;
}

/** A program that runs the workload, and is then its only writer. */
export interface Operator {
  /** As KIND NAMESPACE/NAME. */
  resource: string;
  look(placement: Placement): Promise<OperatorState>;
  /** What it would get wrong, or refuse. */
  obstacles(goal: StorageGoal, placement: Placement): Promise<ProblemFields[]>;
  request(goal: StorageGoal): Promise<void>;
}

/** All that Slipway knows of one kind of database. Each has a folder beside this file. */
export interface Database {
  name: string;
  /** For a user who named a StatefulSet that it does not recognise. */
  advice: string;
  /** Annotations with which others mark a volume claim for deletion. */
  deletionMarks: string[];
  /** The StatefulSet of the operator's resource with this name. */
  statefulSetOf(resource: string): string;
  runsIn(set: V1StatefulSet, access?: StorageAccess): boolean;
  open(workload: Workload, access: StorageAccess): Promise<{ store: Store; operator: Operator | undefined }>;
}
