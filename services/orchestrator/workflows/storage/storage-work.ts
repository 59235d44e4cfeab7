import type { Phase } from "../../../../lib/contracts/phases.js";
import type { Change, Recipe, SpaceSurvey, Stage, StorageSurvey, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/errors.js";
import { INPUT } from "../../../../lib/steps/inputs.js";
import { change, inOrder, type Work } from "../../planning/draft.js";
import { type Rules, stagesFor } from "../../planning/stage.js";

/** The stages of a scaling, and what the user is told of them. */
export function storageWork(recipe: Recipe, topology: Topology, survey: StorageSurvey): Work {
  const stages = runbook(recipe, topology, survey);
  if (stages.length === 0) return inOrder();
  const { database, operator, leaving, spaces, zones } = survey;
  const { goal, replicas, joining, claims } = required(survey.task, "the task");
  const { workload, replicas: target, balance, deleteClaims } = required(goal, "the goal");
  const each = (action: string, details: string[]): Change[] =>
    details.map((detail) => change(action, undefined, detail));
  const pods = (ordinals: number[]): string[] => ordinals.map((ordinal) => `${workload}-${ordinal}`);
  const headline = [
    `${workload} (${database}) ${target === replicas ? "at" : `from ${replicas} to`} ${target} replicas`,
    operator && `by the operator of ${operator}${balance ? ", with enableAutoBalance on" : ""}`,
    target > replicas && !balance && "existing data stays where it is, without --balance",
    zones.length > 0 && `hosts left by zone: ${zones.join(", ")}`,
  ];
  const balancesLeaders = !operator || balance || target < replicas;
  const toDrain = spaces.flatMap(({ name, needsDrain, copiesToMove }) =>
    needsDrain ? `${name}: ${copiesToMove} copies` : [],
  );
  const toBalance = spaces.filter(({ needsBalance }) => needsBalance).map(({ name }) => name);
  const toLead = spaces.filter(({ needsLeaders }) => needsLeaders).map(({ name }) => name);
  const changes = [
    each("scale-storage", [headline.filter(Boolean).join("; ")]),
    each("add-storage-host", pods(joining)),
    each("move-partitions", toDrain),
    each("drop-storage-host", pods(leaving)),
    each("balance-data", toBalance),
    each("balance-leaders", balancesLeaders ? toLead : []),
    each(deleteClaims ? "delete-claim" : "keep-claim", claims),
  ];
  return { stages, changes: changes.flat() };
}

/** Takes a database from where the survey found it to its goal. Returns no stages if it is there already. */
function runbook(recipe: Recipe, topology: Topology, survey: StorageSurvey): Stage[] {
  const { spaces, leaving, unfinished, operator } = survey;
  const task = required(survey.task, "the task");
  const { workload, replicas: target } = required(task.goal, "the goal");
  const step = (phase: Phase, isDue: boolean, rules: Rules = {}): Stage[] => {
    const inputs = { ...rules.inputs, ...INPUT.storageTask.write(task) };
    return isDue ? stagesFor(recipe, topology).once(phase, { barrier: true, subject: workload, ...rules, inputs }) : [];
  };
  const eachSpace = (phase: Phase, isDue: (space: SpaceSurvey) => boolean): Stage[] =>
    spaces.flatMap((space) =>
      step(phase, isDue(space), { subject: `${workload} ${space.name}`, inputs: INPUT.space.write(space.id) }),
    );
  const [grows, drops, resizes] = [task.joining.length > 0, leaving.length > 0, target !== task.replicas];

  const byOperator = [step("storage-delegate", resizes || unfinished), step("storage-follow", resizes || unfinished)];
  const bySlipway = [
    step("storage-grow", grows),
    step("storage-ready", grows),
    eachSpace("storage-drain", ({ needsDrain }) => needsDrain),
    step("storage-prove", drops),
    step("storage-drop", drops),
    // A pod that metad has dropped serves nothing, so a cancel must not stop before it is removed.
    step("storage-shrink", target < task.replicas || (!grows && task.claims.length > 0), { followsThrough: drops }),
    eachSpace("storage-balance", ({ needsBalance }) => needsBalance),
    eachSpace("storage-leaders", ({ needsLeaders }) => needsLeaders),
    step("storage-claims", task.claims.length > 0),
  ];
  const work = (operator ? byOperator : bySlipway).flat();
  const isDue = work.length > 0 || unfinished;
  // No replica is removed while a host that was to join is missing.
  return [step("storage-begin", isDue, { needsCleanRun: true }), work, step("storage-verify", isDue)].flat();
}
