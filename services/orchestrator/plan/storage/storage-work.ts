import type { Change, Recipe, StorageSurvey, Topology } from "../../../../lib/contracts/types.js";
import { required } from "../../../../lib/format-version.js";
import { scaleStorage } from "../../runbooks/scale-storage.js";
import { change, inTurn, type Work } from "../work.js";

/** The stages of a scaling, and what the user is told of them. */
export function storageWork(recipe: Recipe, topology: Topology, survey: StorageSurvey): Work {
  const stages = scaleStorage(recipe, topology, survey);
  if (stages.length === 0) return inTurn();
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
  const changes = [
    each("scale-storage", [headline.filter(Boolean).join("; ")]),
    each("add-storage-host", pods(joining)),
    each(
      "move-partitions",
      spaces.filter(({ needsDrain }) => needsDrain).map(({ name, copiesToMove }) => `${name}: ${copiesToMove} copies`),
    ),
    each("drop-storage-host", pods(leaving)),
    each(
      "balance-data",
      spaces.filter(({ needsBalance }) => needsBalance).map(({ name }) => name),
    ),
    each(
      "balance-leaders",
      spaces.filter(({ needsLeaders }) => needsLeaders && balancesLeaders).map(({ name }) => name),
    ),
    each(deleteClaims ? "delete-claim" : "keep-claim", claims),
  ];
  return { stages, changes: changes.flat() };
}
