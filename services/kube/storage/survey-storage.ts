import type { SpaceSurvey, StorageGoal, StorageRecord, StorageSurvey } from "../../../lib/contracts/types.js";
import { type ProblemFields, problem } from "../../../lib/errors.js";
import { isTerminating } from "../cluster/pods.js";
import {
  copiesFrom,
  copiesOn,
  healthFaults,
  hostsByZone,
  isEven,
  ordinalsFrom,
  sizeFaults,
} from "./database/check-placement.js";
import type { Placement, Space } from "./database/database.js";
import { type Claim, isSpent, ordinalsBelow } from "./database/workload.js";
import { readRecord } from "./ledger.js";
import type { OpenDatabase } from "./open-database.js";

interface ObservedStorage extends OpenDatabase {
  goal: StorageGoal;
  placement: Placement;
  claims: Claim[];
  record: StorageRecord | undefined;
  joining: number[];
}

/** Lists the ordinals that stay and are not serving yet: new, unregistered, or registered and never started. */
function joiningOf({ workload }: OpenDatabase, goal: StorageGoal, { members, spaces }: Placement): number[] {
  return ordinalsBelow(goal.replicas).filter((ordinal) => {
    const member = members.find((each) => each.ordinal === ordinal);
    const isEmpty = spaces.every((space) => copiesOn(space, ordinal) === 0);
    return ordinal >= workload.replicas || !member || (!member.online && isEmpty);
  });
}

function surveySpace(space: Space, { goal, record, joining }: ObservedStorage, changes: boolean): SpaceSurvey {
  const grows = joining.length > 0;
  const { id, name } = space;
  const done = record?.target === goal.replicas ? record : undefined;
  const copiesToMove = copiesFrom(space, goal.replicas);
  const hasJob = done?.job?.space === id && !done.balanced.includes(id);
  const isLeft = ordinalsFrom(space.eligible, goal.replicas).length > 0;
  const needsDrain = copiesToMove > 0 || (hasJob && isLeft);
  const needsBalance =
    goal.balance && !needsDrain && !done?.balanced.includes(id) && (grows || hasJob || !isEven(space));
  return {
    ...{ id, name, copiesToMove, needsDrain, needsBalance },
    needsLeaders: needsBalance || needsDrain || (changes && !done?.led.includes(id)),
  };
}

function workloadFaults({ workload, goal, claims, joining }: ObservedStorage): ProblemFields[] {
  const { ordinals, persistentVolumeClaimRetentionPolicy: retention } = workload.set.spec ?? {};
  const faults: ProblemFields[] = [];
  if (ordinals?.start) {
    const message = `the ordinals of ${workload.title} start at ${ordinals.start}`;
    faults.push({ code: "ORDINALS_UNSUPPORTED", message, next: "only a StatefulSet that counts from 0 can be scaled" });
  }
  if (goal.replicas < workload.replicas && retention?.whenScaled === "Delete" && !goal.deleteClaims) {
    faults.push({
      code: "CLAIMS_WOULD_GO",
      message: `Kubernetes deletes the volume claims of replicas that leave ${workload.title}`,
      next: "add --delete-claims, or set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain",
    });
  }
  for (const { name } of claims.filter((claim) => joining.includes(claim.ordinal) && isTerminating(claim)))
    faults.push({
      code: "CLAIM_TERMINATING",
      message: `the volume claim ${name} is being deleted`,
      next: "wait until it is gone",
    });
  return faults;
}

function dataFaults({ workload, goal, placement, joining }: ObservedStorage, moving: Space[]): ProblemFields[] {
  const target = goal.replicas;
  const shrinks = target < workload.replicas || ordinalsFrom(placement.members, target).length > 0;
  const faults = [
    ...(shrinks ? placement.spaces.flatMap((space) => sizeFaults(space, target)) : []),
    ...moving.flatMap((space) => healthFaults(workload, placement, space, { target, excused: joining })),
  ];
  return [...new Map(faults.map((fault) => [fault.message, fault])).values()];
}

/** An operator would mistake someone else's job for its own, or never get past it. */
async function jobFaults({ store, placement }: ObservedStorage): Promise<ProblemFields[]> {
  const faults: ProblemFields[] = [];
  for (const space of placement.spaces) {
    const job = await store.openJob(space);
    if (job)
      faults.push({
        code: "STORAGE_JOB_BLOCKED",
        message: `the space ${space.name} has ${job}`,
        next: "let it finish, or stop it",
      });
  }
  return faults;
}

function warningsFor({ workload, goal, claims, operator, joining }: ObservedStorage): ProblemFields[] {
  const reused = claims.filter(({ ordinal }) => ordinal >= workload.replicas && joining.includes(ordinal));
  const warnings = reused.map(({ name }) => ({
    code: "CLAIM_REUSED",
    message: `a new replica gets the volume claim ${name}, which an earlier one left`,
    next: "delete it first if its volume is gone, or is to start empty",
  }));
  if (goal.replicas === workload.replicas) return warnings;
  const message = `whatever made ${operator?.resource ?? workload.title}, such as a Helm chart, may set its replicas back${operator ? "" : " without moving any data"}`;
  return [...warnings, { code: "SOURCE_MUST_FOLLOW", message, next: `set the replicas to ${goal.replicas} there too` }];
}

/** Describes what scaling to the goal would involve, without changing anything. */
export async function describeStorage(
  opened: OpenDatabase,
  asked: StorageGoal,
  holder: string,
): Promise<StorageSurvey> {
  const { workload, store, operator, database } = opened;
  const record = await readRecord(workload, holder);
  await workload.refresh();
  const [placement, claims] = [await store.read(), await workload.claims()];
  const state = await operator?.look(placement);
  const target = asked.replicas;
  // An operator balances only when it scales out, and may then do so without being asked.
  const balance = state ? target > workload.replicas && (asked.balance || state.balances) : asked.balance;
  const goal = { ...asked, balance, workload: workload.title };
  const [joining, leaving] = [joiningOf(opened, goal, placement), ordinalsFrom(placement.members, target)];
  const seen = { ...opened, goal, placement, claims, record, joining };

  const unfinished =
    record !== undefined || (state !== undefined && (!state.isIdle || state.replicas !== workload.replicas));
  const changes = unfinished || target !== workload.replicas || joining.length + leaving.length > 0;
  const spaces = placement.spaces.map((space) => surveySpace(space, seen, changes));
  const moving = placement.spaces.filter((_, index) => spaces[index]?.needsDrain || spaces[index]?.needsBalance);
  const peak = Math.max(workload.replicas, record?.peak ?? 0, ...leaving.map((ordinal) => ordinal + 1));
  const isDue = (claim: Claim): boolean =>
    claim.ordinal >= target && (claim.ordinal < peak || (goal.deleteClaims && !operator && isSpent(claim)));
  // A request that the operator already has can no longer be refused, only followed.
  const isUnderWay = state?.replicas === target && unfinished;
  const obstacles = [
    ...workloadFaults(seen),
    ...dataFaults(seen, moving),
    ...(operator && (balance || target < workload.replicas) ? await jobFaults(seen) : []),
    ...((await operator?.obstacles(asked, placement)) ?? []),
  ];
  return {
    task: {
      goal,
      joining,
      uid: workload.set.metadata?.uid ?? "",
      replicas: workload.replicas,
      claims: claims.filter(isDue).map(({ name }) => name),
    },
    ...{ database: database.name, operator: operator?.resource ?? "", unfinished, leaving, spaces },
    obstacles: isUnderWay ? [] : obstacles.map(problem),
    warnings: [...warningsFor(seen), ...(isUnderWay ? dataFaults(seen, moving) : [])].map(problem),
    zones: leaving.length > 0 ? hostsByZone(placement, target) : [],
  };
}
