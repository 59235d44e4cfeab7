import { describe, expect, test } from "vitest";
import {
  appEntryCodec,
  appLaunchCodec,
  appObjectCodec,
  installedAppCodec,
  surveyedAppCodec,
} from "../../../../../lib/contracts/codecs.js";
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
  if (observed.live)
    observed.live.apps = has.map((each) => ({ ...each, image: recipe.image, imageDigest: "sha256:2" }));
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

describe("spec.apps", () => {
  const thing = (kind, name, digest = "1") =>
    appObjectCodec.create({ apiVersion: "v1", kind, name, namespace: "default", digest });
  const recordOf = (name, more = {}) =>
    installedAppCodec.create({
      ...app(name),
      image: `${name}:1`,
      imageDigest: `sha256:${name}`,
      kind: "chart",
      listed: true,
      ...more,
    });
  const entryOf = (name) => appEntryCodec.create({ image: `${name}:1` });

  /** `wanted` has the fields of each listed image's one app, which has the image's name. */
  function apply(wanted, { has = [], surveyed = {}, previews = {}, model = installed(), ...terms } = {}) {
    const task = model.task(USUAL, terms);
    const images = Object.entries(wanted).map(([name, own]) => {
      const apps = [
        appLaunchCodec.create({
          ...app(name),
          kind: "chart",
          namespace: "default",
          isListed: true,
          settings: { entry: entryOf(name) },
          ...own,
        }),
      ];
      const recipe = { ...model.recipe, isAppImage: true, image: `${name}:1`, imageDigest: `sha256:${name}`, apps };
      return { recipe, recipeRef: `recipe of ${name}` };
    });
    task.terms.spec.apps = Object.keys(wanted).map(entryOf);
    const observed = model.observe(task);
    if (observed.live) observed.live.apps = has;
    const survey = has.map(({ key, name }) =>
      surveyedAppCodec.create({ key, settings: { entry: entryOf(name) }, ...surveyed[name] }),
    );
    observed.apps = {
      images,
      previews,
      surveyed: survey,
      inferred: [],
      withUnknownSettings: [],
      problems: [],
      warnings: [],
    };
    return draftPlan(task, observed);
  }
  const detailsOf = ({ plan }) => plan.changes.map(({ action, detail }) => `${action} ${detail}`);

  test("an install launches the images last, in order, each with its own recipe", () => {
    const { stages } = apply({ a: {}, b: {} }, { model: new ModelCluster() }).plan;
    const last = stages.filter(({ inputs }) => inputs.recipe).filter(({ phase }) => !phase.startsWith("registry"));
    expect(last.map(({ phase, inputs }) => `${phase}: ${inputs.recipe}`)).toEqual([
      "app-files: recipe of a",
      "apps: recipe of a",
      "app-files: recipe of b",
      "apps: recipe of b",
    ]);
    expect(stages.indexOf(last[0])).toBeGreaterThan(stages.findLastIndex(({ phase }) => phase === "prove-network"));
  });

  test.each([
    ["is whole", {}, {}, []],
    [
      "has lost an object",
      {},
      { missing: ["Service default/a"] },
      ["launch-app a: someone has deleted Service default/a"],
    ],
    ["came from run", { listed: false }, {}, [expect.stringMatching(/^record-app a/)]],
  ])("a listed app that %s", (_, record, survey, expected) => {
    expect(detailsOf(apply({ a: {} }, { has: [recordOf("a", record)], surveyed: { a: survey } }))).toEqual(expected);
  });

  test.each([
    ["needs approval", {}, {}, ["remove-app a: uninstall"], ["REMOVAL_NEEDS_APPROVAL"]],
    ["goes with --allow-removal", {}, { allowRemoval: true }, ["remove-app a: uninstall"], []],
    ["stays if no file has listed it", { listed: false }, {}, [], []],
    ["stays under run -f", {}, { exact: false }, [], []],
    [
      "is only forgotten if it ran commands",
      { kind: "commands" },
      { allowRemoval: true },
      ["remove-app a: forget it"],
      ["APP_NOT_UNINSTALLED"],
    ],
  ])("an app that the file lacks %s", (_, record, terms, changes, warnings) => {
    const draft = apply(
      {},
      { has: [recordOf("a", record)], surveyed: { a: { missing: ["Service default/a"] } }, ...terms },
    );
    expect([detailsOf(draft), draft.plan.warnings.map(({ code }) => code)]).toEqual([changes, warnings]);
  });

  test("the plan says what becomes of each object", () => {
    const objects = [
      thing("Service", "same"),
      thing("Service", "edited"),
      thing("Service", "dropped"),
      thing("PersistentVolumeClaim", "data"),
      { ...thing("StatefulSet", "cache"), claimPrefixes: ["data-cache-"], deletesClaims: true },
    ];
    const previews = {
      "app/a": { objects: [thing("Service", "same"), thing("Service", "edited", "2"), thing("Service", "new")] },
    };
    const { differences } = apply(
      { a: { digest: "next" } },
      { has: [recordOf("a")], surveyed: { a: { objects } }, previews },
    );
    expect(differences.map(({ subject, effect }) => `${subject} ${effect}`)).toEqual([
      "app a: Service default/edited is updated",
      "app a: Service default/new is created",
      "app a: Service default/dropped is deleted",
      "app a: PersistentVolumeClaim default/data is kept, as claims are",
      "app a: StatefulSet default/cache is deleted; its own retention policy deletes its claims with their data",
    ]);
  });

  test.each([
    ["another namespace", { a: { digest: "next", namespace: "other" } }, ["REFUSED", "APP_NAMESPACE_CHANGED"]],
    ["one app in two images", { a: {}, b: app("a") }, ["INPUT", "DUPLICATE_APP"]],
  ])("%s is refused", (_, wanted, verdict) => {
    expect(verdictOf(() => apply(wanted, { has: [recordOf("a")] }))).toEqual(verdict);
  });
});
