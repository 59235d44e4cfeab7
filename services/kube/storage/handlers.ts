import type { Phase } from "../../../lib/contracts/phases.js";
import { digestOf } from "../../../lib/digest.js";
import { failed } from "../../../lib/errors.js";
import type { StepHandler } from "../../../lib/steps/step.js";
import { isPodReady } from "../cluster/pods.js";
import { copiesFrom, copiesOn, ordinalsFrom } from "./database/check-placement.js";
import type { Operator } from "./database/database.js";
import { ordinalsBelow } from "./database/workload.js";
import { balanceLeaders, balanceNewSpaces, balanceSpace, drainSpace, proveEmpty, requireDropped } from "./move-data.js";
import { awaitReplicas, dropHosts, grow, settleClaims, shrink } from "./resize.js";
import { changedMeanwhile, type Scaling, usingStorage } from "./scaling.js";
import { describeStorage } from "./survey-storage.js";

const operatorOf = ({ opened, workload }: Scaling): Operator => {
  if (!opened.operator) throw changedMeanwhile(`no operator runs ${workload.title} any more`);
  return opened.operator;
};

/** The operator checks nothing, so the plan's checks are repeated just before the request. */
async function delegate(scaling: Scaling): Promise<void> {
  const { store, goal, target, opened, ledger } = scaling;
  const operator = operatorOf(scaling);
  if ((await operator.look(await store.read())).replicas === target) return;
  const { obstacles: faults } = await describeStorage(opened, goal, ledger.holder);
  if (faults.length > 0) throw failed(...faults);
  await scaling.confirm();
  await operator.request(goal);
}

/** The custom resource reports idle before the pods have followed, so the pods are checked too. */
async function follow(scaling: Scaling): Promise<void> {
  const { store, workload, target, task } = scaling;
  const operator = operatorOf(scaling);
  let [latest, status, changedAt] = ["", "", Date.now()];
  const outcome = async (): Promise<"done" | "stalled" | false> => {
    const placement = await store.read();
    const state = await operator.look(placement);
    if (state.replicas !== target)
      throw changedMeanwhile(`someone has set the replicas of ${operator.resource} to ${state.replicas} meanwhile`);
    await workload.refresh();
    const pods = [...(await workload.pods())];
    const ready = pods.filter(([ordinal, pod]) => ordinal < target && isPodReady(pod)).length;
    const online = placement.members.filter((member) => member.online).map(({ ordinal }) => ordinal);
    const left = placement.spaces.reduce((sum, space) => sum + copiesFrom(space, target), 0);
    status = `${state.status}; ${ready} of ${pods.length} pods ready${left > 0 ? `; ${left} copies to move` : ""}`;
    scaling.report(status);
    const progress = digestOf([
      status,
      placement.spaces.map(({ partitions }) => partitions.map(({ holders }) => holders)),
    ]);
    if (progress !== latest) [latest, changedAt] = [progress, Date.now()];
    const hasSize = [workload.replicas, pods.length, ready].every((count) => count === target);
    if (state.isIdle && hasSize && task.joining.every((ordinal) => online.includes(ordinal))) return "done";
    return Date.now() - changedAt > scaling.stallMs && "stalled";
  };
  if ((await scaling.waitFor(outcome)) === "done") return;
  throw failed({
    code: "OPERATOR_STALLED",
    message: `the operator of ${operator.resource} is making no progress: ${status}`,
    next: "read the operator's log; the same command follows it again",
  });
}

/** If the target has changed, the earlier target's job is stopped and its progress is discarded. */
async function begin(scaling: Scaling): Promise<void> {
  const { ledger, store, target, task } = scaling;
  await scaling.confirm();
  const known = ordinalsFrom((await store.read()).members, 0).map((ordinal) => ordinal + 1);
  const peak = Math.max(ledger.record.peak, task.replicas, target, ...known);
  if (ledger.record.target === target) return ledger.save({ peak });
  await store.abandon(scaling);
  await ledger.save({ target, peak, balanced: [], led: [], job: undefined });
}

async function verify(scaling: Scaling): Promise<void> {
  const { store, workload, target, opened } = scaling;
  if (!opened.operator) await balanceNewSpaces(scaling);
  await scaling.confirm();
  await requireDropped(scaling);
  const { members, spaces } = await store.read();
  if (workload.replicas !== target || members.length !== target)
    throw changedMeanwhile(
      `${workload.title} has ${workload.replicas} replicas, of which ${members.length} are registered, not ${target}`,
    );
  for (const space of spaces) {
    const copies = ordinalsBelow(target).map((ordinal) => copiesOn(space, ordinal));
    scaling.note(`${space.name}: copies by replica: ${copies.join(", ")}`);
  }
  await scaling.ledger.erase();
}

const stoppable = (work: (scaling: Scaling) => Promise<void>): StepHandler =>
  Object.assign(usingStorage(work), { onCancel: usingStorage((scaling) => scaling.store.abandon(scaling)) });

export const storageHandlers: Record<Extract<Phase, `storage-${string}`>, StepHandler> = {
  "storage-begin": usingStorage(begin, { begins: true }),
  "storage-grow": usingStorage(grow),
  "storage-ready": usingStorage(awaitReplicas),
  "storage-drain": stoppable(drainSpace),
  "storage-prove": stoppable(proveEmpty),
  "storage-drop": usingStorage(dropHosts),
  "storage-shrink": usingStorage(shrink),
  "storage-balance": stoppable(balanceSpace),
  "storage-leaders": usingStorage(balanceLeaders),
  "storage-claims": usingStorage(settleClaims),
  "storage-delegate": usingStorage(delegate),
  "storage-follow": usingStorage(follow),
  "storage-verify": stoppable(verify),
};
