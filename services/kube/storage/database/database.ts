import type { V1StatefulSet } from "@kubernetes/client-node";
import type { StorageAccess, StorageGoal, StorageJob } from "../../../../lib/contracts/types.js";
import type { ProblemFields } from "../../../../lib/errors.js";
import type { Workload } from "./workload.js";

/** A replica that the database has registered. */
export interface Member {
  ordinal: number;
  online: boolean;
  /** Empty if the member is in a default zone of its own. */
  zone: string;
}

export interface Partition {
  id: number;
  /** The ordinals of the replicas that hold a copy. */
  holders: number[];
  hasLeader: boolean;
}

/** A set of partitions that is placed and moved as a unit, such as a graph space. */
export interface Space {
  id: number;
  name: string;
  replicaFactor: number;
  /** The members that may be given the space's partitions. */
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
  /** The ordinals that a drain empties. A drain always has at least one. */
  leaving: number[];
}

/** What a database needs from the step that runs it. */
export interface Supervisor {
  readonly signal: AbortSignal;
  readonly stallMs: number;
  readonly lastJob: StorageJob | undefined;
  remember(job: StorageJob): Promise<void>;
  /** Must be called before each write. */
  confirm(): Promise<void>;
  /** Must be called before each start of a job. Throws unless the job is safe. */
  requireSafe(job: Job): Promise<void>;
  /** Polls until the answer is truthy. Resolves to undefined at the step's deadline. */
  waitFor<T>(probe: () => Promise<T | undefined>): Promise<T | undefined>;
  /** Shows progress to clients that watch the operation. */
  report(status: string): void;
  /** Adds a line to the step's log. */
  note(line: string): void;
}

/** The database's metadata service, which knows where the data is. */
export interface Store {
  /** Reads the placement afresh. Refuses a database whose members are not the workload's pods. */
  read(): Promise<Placement>;
  register(members: Omit<Member, "online">[]): Promise<void>;
  /** The database must refuse to drop a member that holds data. */
  drop(ordinals: number[]): Promise<void>;
  /** Runs the job to its end. If the supervisor's last job is the same work, that job is resumed instead. */
  run(job: Job, supervisor: Supervisor): Promise<void>;
  /** Stops the supervisor's last job, unless it has ended. */
  abandon(supervisor: Supervisor): Promise<void>;
  /** Whether any job, whoever submitted it, may still move the space's partitions. */
  mayMove(space: Space): Promise<boolean>;
  /** Describes a data job of the space that is running or has failed. */
  openJob(space: Space): Promise<string | undefined>;
  close(): void;
}

export interface OperatorState {
  /** The number of replicas that the custom resource asks for. */
  replicas: number;
  balances: boolean;
  isIdle: boolean;
  /** The status changes whenever the operator makes progress. */
  status: string;
}

/** A Kubernetes operator that runs the workload, and is then its only writer. */
export interface Operator {
  /** The custom resource, as KIND NAMESPACE/NAME. */
  resource: string;
  look(placement: Placement): Promise<OperatorState>;
  /** Lists what the operator would get wrong or refuse. */
  obstacles(goal: StorageGoal, placement: Placement): Promise<ProblemFields[]>;
  request(goal: StorageGoal): Promise<void>;
}

/** All that Slipway knows about one kind of database. Each kind has a folder in storage/. */
export interface Database {
  name: string;
  /** The advice for a user who named a StatefulSet that is not recognised. */
  advice: string;
  /** The annotations with which other programs mark a volume claim for deletion. */
  deletionMarks: string[];
  /** Returns the name of the StatefulSet that the operator creates for the resource with this name. */
  statefulSetOf(resource: string): string;
  runsIn(set: V1StatefulSet, access?: StorageAccess): boolean;
  open(workload: Workload, access: StorageAccess): Promise<{ store: Store; operator: Operator | undefined }>;
}
