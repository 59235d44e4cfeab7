import { expect, test } from "vitest";
import { storageSurveyCodec } from "../../../../../lib/contracts/codecs.js";
import { at } from "./model-cluster.js";
import { draftPlan } from "./pinned-plans.js";
import { installed, scaleDown, USUAL } from "./reading-plans.js";

const workload = "graph/storaged";
const survey = storageSurveyCodec.create({
  task: { goal: { workload, replicas: 3 }, replicas: 4 },
  leaving: [3],
  spaces: [{ id: 1, name: "people", needsDrain: true }],
});
const DATA = {
  other: { volume: {}, evacuations: [] },
  spent: { volume: { workload, isSpent: true }, evacuations: [] },
  movable: { volume: { workload }, evacuations: [{ workload, survey, obstacles: [] }] },
  stuck: {
    volume: { workload },
    evacuations: [{ workload, obstacles: [{ code: "BELOW_REPLICA_FACTOR", message: "too few", next: "keep it" }] }],
  },
};

function planRemoval(data, state, abandonVolumes) {
  const model = installed();
  if (state === "dead") model.machine(at(5)).down = true;
  const task = model.task([], { ...scaleDown(5, false), abandonVolumes });
  task.terms.spec.hosts = USUAL;
  const observed = model.observe(task);
  const { volume, evacuations } = DATA[data];
  observed.volumes = {
    evacuations,
    volumes: [{ node: observed.hosts.get(at(5)).node.name, description: "the volume v", ...volume }],
  };
  return draftPlan(task, observed).plan;
}

test.each([
  ["other", "live", false, "HOST_HOLDS_VOLUME"],
  ["other", "dead", false, "HOST_HOLDS_VOLUME"],
  ["other", "live", true, "abandon-volume"],
  ["spent", "live", false, "remove-worker"],
  ["movable", "live", false, "move-partitions"],
  ["movable", "live", true, "move-partitions"],
  ["movable", "dead", false, "move-partitions"],
  ["movable", "dead", true, "abandon-volume"],
  ["stuck", "live", true, "HOST_HOLDS_DATA"],
  ["stuck", "dead", false, "HOST_HOLDS_DATA"],
  ["stuck", "dead", true, "abandon-volume"],
])("a %s volume on a %s host, with the flag %s, gives %s", (data, state, flag, expected) => {
  const outcome = () => {
    try {
      return planRemoval(data, state, flag).changes[0].action;
    } catch (error) {
      return error.problems[0].code;
    }
  };
  expect(outcome()).toBe(expected);
});

test.each(["live", "dead"])("nothing is done to a %s host unless all of the scale-in has succeeded", (state) => {
  const { stages } = planRemoval("movable", state, false);
  const first = stages.slice(
    0,
    stages.findIndex(({ hosts }) => hosts.length > 0),
  );
  expect(first.map(({ phase }) => phase)).toEqual(
    ["begin", "drain", "prove", "drop", "shrink", "verify"].map((name) => `storage-${name}`),
  );
  expect(first.every(({ vital, barrier }) => vital && barrier)).toBe(true);
});
