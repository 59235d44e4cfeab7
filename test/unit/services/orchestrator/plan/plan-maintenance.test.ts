import { expect, test } from "vitest";
import { at, masters, workers } from "./model-cluster.js";
import { installed, phasesOf, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

const maintain = (terms = {}, selection = {}) => ({
  workflow: "maintain",
  maintenance: { script: "patch", reboot: true, startOver: false, ...terms },
  selection: { roles: [], addresses: [], ...selection },
});
const commands = ({ plan }) => stepsOf(plan).filter((step) => step.startsWith("maintain "));

test("masters go singly, then workers in batches", () => {
  const hosts = [...masters(1, 2, 3), ...workers(4, 5, 6)];
  const model = installed(hosts);
  const { spec } = model.intent(hosts);
  const draft = model.plan(hosts, { ...maintain(), spec: { ...spec, policy: { maxUnavailable: "2" } } });
  expect(commands(draft)).toEqual(["maintain 1", "maintain 2", "maintain 3", "maintain 4 5", "maintain 6"]);
  expect(phasesOf(draft.plan, 4).join(" ")).toBe("begin-maintenance drain maintain reboot maintenance-gate uncordon");
});

test("a host that is down stops it from starting, unless it is left out", () => {
  const model = installed();
  model.machine(at(5)).down = true;
  expect(verdictOf(() => model.plan(USUAL, maintain()))).toEqual(["REFUSED", "CLUSTER_UNHEALTHY"]);
  expect(commands(model.plan(USUAL, maintain({}, { addresses: [at(4)] })))).toEqual(["maintain 4"]);
});

test("no master is taken down while another's etcd member is unwell", () => {
  const model = installed();
  model.machine(at(3)).down = true;
  expect(verdictOf(() => model.plan(USUAL, maintain({}, { addresses: [at(1)] })))).toContain("CLUSTER_UNHEALTHY");
});

test("the same command carries on with the host that was left, and another command starts anew", () => {
  const model = installed();
  const { key } = model.plan(USUAL, maintain()).maintenance;
  for (const number of [1, 2, 3, 5]) model.nodes.get(at(number)).maintenance = { key, run: "r", done: number !== 5 };
  const carriedOn = model.plan(USUAL, maintain());
  expect([commands(carriedOn), carriedOn.maintenance.run]).toEqual([["maintain 5", "maintain 4"], "r"]);
  for (const terms of [{ script: "other" }, { startOver: true }]) {
    const anew = model.plan(USUAL, maintain(terms));
    expect([commands(anew).length, commands(anew)[0], anew.maintenance.run]).toEqual([5, "maintain 5", ""]);
  }
});
