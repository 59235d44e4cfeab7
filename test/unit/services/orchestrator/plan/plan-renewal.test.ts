import { expect, test } from "vitest";
import { at } from "./model-cluster.js";
import { installed, stepsOf, USUAL } from "./reading-plans.js";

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
