import { expect, test } from "vitest";
import { replicaSettings } from "../../../../../lib/cluster/digests.js";
import { at } from "./model-cluster.js";
import { draftPlan } from "./pinned-plans.js";
import { installed, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

const RENEW = { workflow: "cert-renew", renewal: { names: [], lifetimeSeconds: 0 } };

test("in a working cluster each master is back before the next is renewed, and one that is down is skipped", () => {
  const model = installed();
  model.machine(at(2)).down = true;
  const { plan } = model.plan(USUAL, RENEW);
  expect(plan.warnings).toMatchObject([{ host: at(2), next: expect.stringContaining("cert renew") }]);
  expect(stepsOf({ stages: plan.stages.filter(({ barrier, vital }) => barrier && vital) })).toEqual([
    ...["renew-certificates 1", "api-ready 1", "renew-certificates 3", "api-ready 3"],
    "save-certificate-settings",
  ]);
});

test("once certificates have expired, no master is waited for until all are renewed, and due workers follow", () => {
  const model = installed();
  for (const number of [2, 5]) model.machine(at(number)).daysLeft = -1;
  expect(stepsOf(model.plan(USUAL, RENEW).plan).slice(1, -1)).toEqual([
    ...["registry 1 2 3", "renew-certificates 1 2 3", "api-ready 1 2 3"],
    ...["renew-certificates 5", "kubelet 5", "node-ready 5"],
  ]);
});

function withFacts(model, change, more = {}) {
  const task = model.task(USUAL, RENEW);
  const observed = { ...model.observe(task), ...more };
  change(observed.hosts.get(at(1)).observation.facts);
  return () => draftPlan(task, observed).plan;
}

test("while the API is down, a file with another registry password is still refused", () => {
  const model = installed();
  const registrySettings = replicaSettings(model.recipe);
  const plan = withFacts(model, (facts) => Object.assign(facts, { registrySettings }), { live: undefined });
  expect(verdictOf(plan)).toBeUndefined();
  model.recipe.registry.password = "another";
  expect(verdictOf(plan)).toEqual(["REFUSED", "REGISTRY_CHANGED"]);
});

test("an expired certificate of the registry alone does not restart the API servers together", () => {
  const expire = ({ certificates }) => Object.assign(certificates.at(-1), { daysLeft: -1 });
  expect(stepsOf(withFacts(installed(), expire)())).toContain("api-ready 1");
});
