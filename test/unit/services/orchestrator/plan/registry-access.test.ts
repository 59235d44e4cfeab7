import { expect, test } from "vitest";
import { at, masters, workers } from "./model-cluster.js";
import { draftPlan } from "./pinned-plans.js";
import { changesOf, installed, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

function planWithOpenReplicas(model, listed) {
  const task = model.task(listed);
  const observed = model.observe(task);
  for (const { replica } of observed.hosts.values()) if (replica?.installed) replica.acceptsUploads = true;
  return draftPlan(task, observed).plan;
}

const withLogin = (model, password = "secret") => Object.assign(model.recipe.registry, { username: "ops", password });

test("open replicas restart one at a time, after a stopped one has started, and the plan says why", () => {
  const model = installed();
  model.machine(at(3)).replica.serving = false;
  const plan = planWithOpenReplicas(model, USUAL);
  expect(plan.changes[0]).toMatchObject({
    action: "repair-replica",
    detail: expect.stringContaining("accepts uploads"),
  });
  expect(plan.stages.filter(({ phase }) => phase === "registry")).toMatchObject([
    { hosts: [at(3)] },
    { hosts: [at(1), at(2)], atOnce: 1, barrier: true, vital: true },
  ]);
});

test("before the only replica restarts, every node's proxy learns to wait for it", () => {
  const listed = [...masters(1), ...workers(4)];
  const model = installed(listed);
  model.recipe.hasOptionalScripts = true;
  expect(stepsOf(planWithOpenReplicas(model, listed)).slice(-2)).toEqual(["api-proxy 1 4", "registry 1"]);
});

test("replicas accept a new login before nodes use it, and drop the old one last", () => {
  const model = installed();
  withLogin(model);
  const { plan } = model.plan(USUAL);
  expect(plan.changes.map(({ action }) => action)).toEqual(["registry-login"]);
  expect(stepsOf(plan).map((step) => step.trim())).toEqual([
    ...["registry-authority", "begin-login-change", "registry 1 2 3", "registry-client 1 2 3 4 5"],
    ...["await-pulls 1 2 3", "registry 1 2 3", "end-login-change"],
  ]);
  expect(plan.stages.every(({ barrier, vital }) => barrier && vital)).toBe(true);
});

test("a change of login that was cut off is gone through again, even with the file from before it", () => {
  const model = installed();
  model.state.settings.registry = "changing";
  expect(changesOf(model.plan(USUAL).plan).join()).toContain("registry-login");
  const scaleUp = () => model.plan(workers(6), { workflow: "scale-up", exact: false });
  expect(verdictOf(scaleUp)).toEqual(["REFUSED", "REGISTRY_CHANGED"]);
});

test("the login does not change while a member is down, nor together with the registry's address", () => {
  const model = installed();
  withLogin(model);
  model.machine(at(5)).down = true;
  expect(verdictOf(() => model.plan(USUAL))).toEqual(["REFUSED", "MEMBER_UNREACHABLE"]);
  model.machine(at(5)).down = false;
  model.recipe.registry.domain = "elsewhere";
  expect(verdictOf(() => model.plan(USUAL))).toEqual(["REFUSED", "REGISTRY_CHANGED"]);
});

test("a backup from before a change of login is restored with the new one", () => {
  const model = installed();
  const backup = model.backup();
  withLogin(model);
  expect(stepsOf(model.plan(USUAL, { ...backup, allowRemoval: true }).plan)).toContain("registry-client 4 5");
});
