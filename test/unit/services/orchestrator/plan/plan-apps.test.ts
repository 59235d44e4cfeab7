import { expect, test } from "vitest";
import { at, ModelCluster } from "./model-cluster.js";
import { draftPlan } from "./pinned-plans.js";
import { changesOf, installed, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

const app = (name, digest = name) => ({ name, key: `app/${name}`, digest, script: "" });

function planWith(model, { has = [], relaunch = false, ...own } = {}) {
  const layers = { amd64: { layers: [{ hasRegistryFiles: true }] } };
  const recipe = {
    ...model.recipe,
    isAppImage: true,
    imageDigest: "sha256:2",
    layers,
    apps: [app("a"), app("b")],
    ...own,
  };
  const task = model.task(USUAL, { workflow: "launch-apps", recipe, listed: [], exact: false, relaunch });
  task.terms.spec.hosts = USUAL;
  const observed = model.observe(task);
  if (observed.live) observed.live.apps = has.map((each) => ({ ...each, imageDigest: "sha256:2" }));
  return draftPlan(task, observed).plan;
}

test("an app image's container images reach every replica before its apps launch, and no host changes", () => {
  expect(stepsOf(planWith(installed()))).toEqual([
    "registry-files 1 2 3",
    "registry-sync 1 2 3",
    "app-files 1",
    "apps 1",
  ]);
});

test.each([
  ["all are installed", { has: [app("a"), app("b")] }, ""],
  ["one has failed", { has: [app("a"), app("b", "")] }, "app/b"],
  ["one has other settings", { has: [app("a", "old"), app("b")] }, "app/a"],
  ["a relaunch is asked for", { has: [app("a"), app("b")], relaunch: true }, "app/a\napp/b"],
])("when %s, only what is due launches", (_, terms, due) => {
  const plan = planWith(installed(), terms);
  expect([plan.inputs.apps, plan.stages.length > 0]).toEqual([due, due !== ""]);
});

test("a replica that is down is left for later, with a warning", () => {
  const model = installed();
  model.machine(at(2)).down = true;
  const plan = planWith(model);
  expect(changesOf(plan)).toEqual(["add-images 1", "add-images 3", "launch-app", "launch-app"]);
  expect(plan.warnings).toMatchObject([{ code: "REPLICA_UNREACHABLE", host: at(2) }]);
});

test.each([
  ["an unmet constraint", installed, { versionConstraints: [">= 1.30", "< 1.34"] }, "VERSION_UNSUPPORTED"],
  ["no cluster", () => new ModelCluster(), {}, "NO_CLUSTER"],
])("%s is refused", (_, model, terms, code) => {
  expect(verdictOf(() => planWith(model(), terms))).toEqual(["REFUSED", code]);
});
