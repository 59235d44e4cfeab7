import { digestOf } from "../../../lib/digest.js";
import { failed } from "../../../lib/errors.js";
import { isPodReady } from "../cluster/pods.js";
import { copiesFrom } from "./database/check-placement.js";
import type { Operator } from "./database/database.js";
import { changedMeanwhile, type Scaling } from "./scaling.js";
import { describeStorage } from "./survey-storage.js";

const operatorOf = ({ opened, workload }: Scaling): Operator => {
  if (!opened.operator) throw changedMeanwhile(`no operator runs ${workload.title} any more`);
  return opened.operator;
};

/** The operator checks nothing, so the plan's checks are repeated just before the request. */
export async function delegate(scaling: Scaling): Promise<void> {
  const { store, goal, target, opened, ledger } = scaling;
  const operator = operatorOf(scaling);
  if ((await operator.look(await store.read())).replicas === target) return;
  const { obstacles: faults } = await describeStorage(opened, goal, ledger.holder);
  if (faults.length > 0) throw failed(...faults);
  await scaling.confirm();
  await operator.request(goal);
}

/** The custom resource reports idle before the pods have followed, so the pods are checked too. */
export async function follow(scaling: Scaling): Promise<void> {
  const { store, workload, target, task } = scaling;
  const operator = operatorOf(scaling);
  let [latest, status, changedAt] = ["", "", Date.now()];
  const isDone = async (): Promise<boolean> => {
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
    return state.isIdle && hasSize && task.joining.every((ordinal) => online.includes(ordinal));
  };
  const hasEnded = async (): Promise<string | false> =>
    (await isDone()) ? "done" : Date.now() - changedAt > scaling.stallMs && "stalled";
  if ((await scaling.waitFor(hasEnded)) === "done") return;
  throw failed({
    code: "OPERATOR_STALLED",
    message: `the operator of ${operator.resource} is making no progress: ${status}`,
    next: "read the operator's log; the same command follows it again",
  });
}
