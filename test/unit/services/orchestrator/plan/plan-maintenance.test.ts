import { expect, test } from "vitest";
import { Progress } from "../../../../../services/orchestrator/engine/journal/progress.js";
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
  const { spec } = model.task(hosts).terms;
  const draft = model.plan(hosts, { ...maintain(), spec: { ...spec, policy: { maxUnavailable: "2" } } });
  expect(commands(draft)).toEqual(["maintain 1", "maintain 2", "maintain 3", "maintain 4 5", "maintain 6"]);
  expect(phasesOf(draft.plan, 4).join(" ")).toBe("begin-maintenance drain maintain reboot maintenance-gate uncordon");
  expect(phasesOf(draft.plan, 1).slice(2, 6)).toEqual(["quorum-check", "maintain", "quorum-check", "reboot"]);
});

test("roles and addresses together narrow each other", () => {
  const choose = (number) => installed().plan(USUAL, maintain({}, { roles: ["master"], addresses: [at(number)] }));
  expect(commands(choose(2))).toEqual(["maintain 2"]);
  expect(verdictOf(() => choose(4))).toEqual(["INPUT", "NO_HOST_CHOSEN"]);
});

test("after a break, a quorum check runs again unless the step that it guards is done", () => {
  const progress = new Progress();
  const note = (type, step = "", phase = "") =>
    progress.apply({ event: { type: `EVENT_TYPE_${type}`, step, phase, host: "m" } });
  for (const [step, phase] of ["quorum-check", "maintain", "quorum-check"].entries())
    note("STEP_SUCCEEDED", `${step}`, phase);
  note("RESUMED");
  expect([...progress.succeeded.keys()]).toEqual(["0", "1"]);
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
  const { key, selection } = model.plan(USUAL, maintain()).sealedInputs.maintenance;
  for (const number of [1, 2, 3, 5])
    model.nodes.get(at(number)).maintenance = { key, selection, run: "r", done: number !== 5 };
  const carriedOn = model.plan(USUAL, maintain());
  expect([commands(carriedOn), carriedOn.sealedInputs.maintenance.run]).toEqual([["maintain 5", "maintain 4"], "r"]);
  const ends = ({ plan }) => stepsOf(plan).includes("end-maintenance");
  expect([ends(carriedOn), ends(model.plan(USUAL, maintain({}, { addresses: [at(5)] })))]).toEqual([true, false]);
  for (const terms of [{ script: "other" }, { startOver: true }]) {
    const anew = model.plan(USUAL, maintain(terms));
    expect([commands(anew).length, commands(anew)[0], anew.sealedInputs.maintenance.run]).toEqual([
      5,
      "maintain 5",
      "",
    ]);
  }
});
