import { expect, test } from "vitest";
import { storageSurveyCodec } from "../../../../../lib/contracts/codecs.js";
import { draftPlan } from "./pinned-plans.js";
import { changesOf, installed, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

/** Plans the scaling of three replicas to `replicas`, from what the kube service would have found. */
function scale(replicas, { task: work, ...survey } = {}) {
  const model = installed();
  const goal = { workload: "db/storaged", replicas };
  const storage = { goal, access: { kubeconfig: "" } };
  const task = model.task(USUAL, { workflow: "storage-scale", listed: [], exact: false, storage });
  const found = storageSurveyCodec.create({ database: "NebulaGraph", task: { goal, replicas: 3, ...work }, ...survey });
  return draftPlan(task, { ...model.observe(task), storage: found }).plan;
}

const phases = (plan) => stepsOf(plan).join(" ").replaceAll("storage-", "");

test("new replicas are ready before any data moves to them", () => {
  const plan = scale(4, { task: { joining: [3] }, spaces: [{ id: 1, name: "a", needsBalance: true }] });
  expect(phases(plan)).toBe("begin grow ready balance verify");
  expect(plan.keepsRecord).toBe(true);
});

test("a replica is emptied, and proved empty, before it is dropped", () => {
  const spaces = [{ id: 1, name: "a", needsDrain: true, copiesToMove: 5 }];
  const plan = scale(2, { leaving: [2], spaces, task: { claims: ["db/data-2"] } });
  expect(phases(plan)).toBe("begin drain prove drop shrink claims verify");
  expect(changesOf(plan)).toEqual(["scale-storage", "move-partitions", "drop-storage-host", "keep-claim"]);
});

test("a database that has an operator is scaled by that operator", () => {
  expect(phases(scale(4, { operator: "db/nebula", task: { joining: [3] } }))).toBe("begin delegate follow verify");
});

test("a database that is at its goal gives an empty plan", () => {
  expect(scale(3)).toMatchObject({ stages: [], changes: [] });
});

test("an obstacle in the survey refuses the scaling", () => {
  const obstacles = [{ code: "TOO_FEW_HOSTS", message: "a space needs three hosts" }];
  expect(verdictOf(() => scale(2, { obstacles }))).toEqual(["REFUSED", "TOO_FEW_HOSTS"]);
});
