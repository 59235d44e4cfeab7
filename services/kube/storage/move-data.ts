import { failed, type SlipwayError } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import { copiesFrom, isEven, ordinalsFrom } from "./database/check-placement.js";
import type { Space } from "./database/database.js";
import { changedMeanwhile, type Scaling } from "./scaling.js";

const MAX_DRAINS = 3;

async function spaceOf(scaling: Scaling, id: number): Promise<Space | undefined> {
  const space = (await scaling.store.read()).spaces.find((each) => each.id === id);
  if (!space) scaling.note("the space has been dropped, so it is skipped");
  return space;
}

const plannedSpace = ({ step }: Scaling): number => INPUT.space.read(step);

/** Explains why the space may still have data on the leaving replicas, or may yet get some. */
async function whyNotClear({ store, target }: Scaling, space: Space): Promise<string | undefined> {
  const copies = copiesFrom(space, target);
  if (copies > 0) return `${copies} copies of partitions of the space ${space.name} are on replicas that are to leave`;
  const isAtRisk = ordinalsFrom(space.eligible, target).length > 0 && (await store.mayMove(space));
  return isAtRisk ? `a job may still be moving partitions of the space ${space.name}` : undefined;
}

async function firstUnclear(scaling: Scaling): Promise<{ space: Space; why: string } | undefined> {
  for (const space of (await scaling.store.read()).spaces) {
    const why = await whyNotClear(scaling, space);
    if (why) return { space, why };
  }
  // A job may have ended between that read and the look at the jobs.
  const space = (await scaling.store.read()).spaces.find((each) => copiesFrom(each, scaling.target) > 0);
  return space && { space, why: `partitions of the space ${space.name} are on replicas that are to leave` };
}

const notEmpty = (message: string): SlipwayError =>
  failed({
    code: "STORAGE_NOT_EMPTY",
    message,
    next: "let no other job or new space put data there, and run the same command again",
  });

export async function requireEmpty(scaling: Scaling): Promise<void> {
  const unclear = await firstUnclear(scaling);
  if (unclear) throw notEmpty(unclear.why);
}

/** Throws unless a fresh read shows that the database has no use for the replicas from the target on. */
export async function requireDropped({ store, workload, target }: Scaling): Promise<void> {
  const { members, spaces } = await store.read();
  const holders = spaces.flatMap(({ partitions }) => partitions.flatMap((partition) => partition.holders));
  const used = [...new Set([...ordinalsFrom(members, target), ...holders.filter((ordinal) => ordinal >= target)])];
  if (used.length > 0) throw changedMeanwhile(`the database still has ${workload.podNames(used)}`);
}

async function drain(scaling: Scaling, id: number): Promise<void> {
  for (let drains = 0; ; drains++) {
    const space = await spaceOf(scaling, id);
    if (!space) return;
    const why = await whyNotClear(scaling, space);
    const leaving = ordinalsFrom(space.eligible, scaling.target);
    if (!why && (scaling.lastJob?.space !== id || leaving.length === 0)) return;
    // With no host named, a drain would be a plain balance.
    if (drains === MAX_DRAINS || leaving.length === 0) throw notEmpty(why ?? "");
    await scaling.store.run({ kind: "drain", space, leaving }, scaling);
    await scaling.ledger.save({ job: undefined, led: scaling.ledger.record.led.filter((each) => each !== id) });
  }
}

export const drainSpace = (scaling: Scaling): Promise<void> => drain(scaling, plannedSpace(scaling));

/** Also drains the spaces that have been made, or have been given partitions there, since the plan. */
export async function proveEmpty(scaling: Scaling): Promise<void> {
  const drains = new Map<number, number>();
  for (let unclear = await firstUnclear(scaling); unclear; unclear = await firstUnclear(scaling)) {
    const { space, why } = unclear;
    const count = drains.get(space.id) ?? 0;
    if (count === MAX_DRAINS) throw notEmpty(why);
    drains.set(space.id, count + 1);
    scaling.note(why);
    await drain(scaling, space.id);
  }
  scaling.note("no partition of any space is on a replica that is to leave");
}

async function once(scaling: Scaling, kind: "balance" | "leaders", id: number): Promise<void> {
  const { ledger, store } = scaling;
  const list = kind === "balance" ? "balanced" : "led";
  const space = !ledger.record[list].includes(id) && (await spaceOf(scaling, id));
  if (!space) return;
  await store.run({ kind, space, leaving: [] }, scaling);
  const { balanced, led } = ledger.record;
  // One job balances the leaders of all spaces. A space whose data has yet to be balanced needs another afterwards.
  const isSettled = (each: Space): boolean => balanced.includes(each.id) || isEven(each) || !scaling.goal.balance;
  const covered = kind === "leaders" ? (await store.read()).spaces.filter(isSettled).map((each) => each.id) : [];
  // Moving data moves leaders too.
  const done =
    kind === "balance"
      ? { balanced: [...balanced, id], led: led.filter((each) => each !== id) }
      : { led: [...new Set([...led, id, ...covered])] };
  await ledger.save({ ...done, job: undefined });
}

export const balanceSpace = (scaling: Scaling): Promise<void> => once(scaling, "balance", plannedSpace(scaling));
export const balanceLeaders = (scaling: Scaling): Promise<void> => once(scaling, "leaders", plannedSpace(scaling));

/** Balances the spaces that were created after the plan, and before the new replicas were online. */
export async function balanceNewSpaces(scaling: Scaling): Promise<void> {
  if (!scaling.goal.balance) return;
  for (const space of (await scaling.store.read()).spaces) {
    const { job, balanced, led } = scaling.ledger.record;
    if (led.includes(space.id) || (isEven(space) && job?.space !== space.id && !balanced.includes(space.id))) continue;
    scaling.note(`the space ${space.name} is new, and is balanced too`);
    await once(scaling, "balance", space.id);
    await once(scaling, "leaders", space.id);
  }
}
