import fc from "fast-check";
import { expect, test } from "vitest";
import { historyAfter } from "../../../../../services/orchestrator/planning/applied-files.js";
import { requireApproval } from "../../../../../services/orchestrator/planning/removal-rule.js";
import { WORKFLOWS } from "../../../../../services/orchestrator/workflows/index.js";
import { at, host, ModelCluster, masters, workers } from "./model-cluster.js";
import { draftPlan } from "./pinned-plans.js";
import { changesOf, installed, phasesOf, scaleDown, USUAL, verdictOf } from "./reading-plans.js";

const NEEDS_APPROVAL = ["REFUSED", "REMOVAL_NEEDS_APPROVAL"];
const withYes = (draft) => verdictOf(() => requireApproval(draft.plan, false))?.slice(0, 2);

test.each([
  ["one worker of one", workers(4), [], undefined],
  ["two workers of six", workers(4, 5, 6, 7, 8, 9), workers(4, 5, 6, 7), undefined],
  ["two workers of five", workers(4, 5, 6, 7, 8), workers(4, 5, 6), NEEDS_APPROVAL],
  ["two workers for two others", workers(4, 5), workers(6, 7), NEEDS_APPROVAL],
  ["a master", masters(2), [], NEEDS_APPROVAL],
])("a file that removes %s", (_title, before, after, verdict) => {
  const model = installed([...masters(1), ...before]);
  const draft = model.plan([...masters(1), ...after]);
  expect(withYes(draft)).toEqual(verdict);
  expect(requireApproval(draft.plan, true).warnings).toEqual([]);
  expect(withYes(model.plan([...masters(1), ...after], { allowRemoval: true }))).toBeUndefined();
});

test("a dead master, and hosts that a scale-down names, need no approval", () => {
  const model = installed();
  const unwanted = [3, 4, 5].map((number) => ({ address: at(number), master: number === 3 }));
  expect(withYes(model.plan([], { ...scaleDown(3, true), unwanted }))).toBeUndefined();
  model.machine(at(3)).down = true;
  expect(withYes(model.plan([...masters(1, 2), ...workers(4, 5)]))).toBeUndefined();
});

test("a restore onto other machines alone needs the flag while a master runs, and one that drops a master needs approval", () => {
  const model = installed();
  const [backup, moved] = [model.backup(), [...masters(6), ...workers(4, 5)]];
  expect(verdictOf(() => model.plan(moved, backup))).toEqual(["REFUSED", ...Array(3).fill("CLUSTER_STILL_SERVES")]);
  expect(withYes(model.plan(moved, { ...backup, allowRemoval: true }))).toBeUndefined();
  expect(withYes(model.plan([...masters(1), ...workers(4, 5)], backup))).toEqual(NEEDS_APPROVAL);
  for (const number of [1, 2, 3]) model.machine(at(number)).down = true;
  expect(withYes(model.plan(moved, backup))).toBeUndefined();
});

test.each([
  [3, true, ["safety-check", "drain", "leave-etcd", "bar-node"]],
  [5, false, ["safety-check", "drain", "bar-node"]],
])("the host %s, alive without SSH, is drained and barred, and nothing is run on it", (number, master, phases) => {
  const model = installed();
  model.machine(at(number)).down = true;
  const task = model.task([], scaleDown(number, master));
  const observed = model.observe(task);
  observed.hosts.get(at(number)).aliveWithoutSsh = true;
  const { plan } = draftPlan(task, observed);
  expect(phasesOf(plan, number)).toEqual(phases);
  expect(plan.warnings).toMatchObject([{ host: at(number), message: expect.stringContaining("could not be cleaned") }]);
});

test("a name does not delete another cluster that has since taken the recorded hosts", () => {
  const request = { workflow: "delete", recordedId: "an earlier one" };
  expect(verdictOf(() => installed().plan(USUAL, request))).toEqual(["REFUSED", "CLUSTER_REPLACED"]);
});

/** Plans and applies files from several homes, keeping the histories as the cluster and the records do. */
class Homes {
  model = new ModelCluster();
  records = {};
  inCluster = [];
  joinedAt = {};
  clock = 0;

  look(home, hosts) {
    const task = this.model.task(hosts, { appliedFiles: this.records[home] ?? [] });
    const observed = this.model.observe(task);
    if (observed.live) Object.assign(observed.live, { installedAt: 1, clusterfile: { appliedFiles: this.inCluster } });
    for (const node of observed.live?.nodes ?? []) node.createdAt = this.joinedAt[node.address];
    return { draft: draftPlan(task, observed), history: historyAfter(task.terms, observed, WORKFLOWS.apply.traits) };
  }

  /** With no home, as a release that kept no history. */
  apply(home, hosts, { fails = false } = {}) {
    const { draft, history } = this.look(home, hosts);
    if (home) this.records[home] = history;
    if (fails) return;
    this.model.run(draft);
    if (home && draft.plan.stages.length > 0) this.inCluster = history;
    this.clock++;
    for (const { address } of hosts) this.joinedAt[address] ??= this.clock;
  }

  verdict = (home, hosts) => withYes(this.look(home, hosts).draft);
}

const fileWith = (...numbers) => [...masters(1), ...workers(...numbers)];

test("an older file needs approval from any home, and an edited one does not", () => {
  const homes = new Homes();
  homes.apply("mine", fileWith(4, 5));
  homes.apply("yours", fileWith(4, 5, 6));
  for (const home of ["mine", "yours", "new"]) expect(homes.verdict(home, fileWith(5, 4))).toEqual(NEEDS_APPROVAL);
  expect(homes.verdict("mine", fileWith(4, 6))).toBeUndefined();
  expect(homes.verdict("mine", [...fileWith(4), host(5, "node", { labels: { a: "b" } })])).toBeUndefined();
});

test("a removal that failed is finished by the same command", () => {
  const homes = new Homes();
  homes.apply("mine", fileWith(4, 5));
  homes.apply("mine", fileWith(4), { fails: true });
  expect(homes.verdict("mine", fileWith(4))).toBeUndefined();
  expect(changesOf(homes.look("mine", fileWith(4)).draft.plan)).toEqual(["remove-worker 5"]);
});

test("on a cluster that kept no history, a file that lacks just the hosts that joined later counts as older", () => {
  const homes = new Homes();
  homes.apply(undefined, fileWith(4, 5));
  expect(homes.verdict("mine", fileWith(4))).toBeUndefined();
  homes.apply(undefined, fileWith(4, 5, 6));
  expect(homes.verdict("mine", fileWith(4, 5))).toEqual(NEEDS_APPROVAL);
  expect(homes.verdict("mine", fileWith(4, 6))).toBeUndefined();
  homes.apply("mine", fileWith(4, 5, 6, 7));
  expect(homes.verdict("yours", fileWith(4, 5, 6))).toEqual(NEEDS_APPROVAL);
});

test("after any files from any homes, none of the earlier ones removes a host without approval", () => {
  const step = fc.tuple(fc.constantFrom("a", "b"), fc.subarray([4, 5, 6]));
  const property = fc.property(fc.array(step, { minLength: 2, maxLength: 5 }), (steps) => {
    const homes = new Homes();
    for (const [home, numbers] of steps) homes.apply(home, fileWith(...numbers));
    const [, members] = steps.at(-1);
    for (const [, numbers] of steps) {
      const removes = members.some((number) => !numbers.includes(number));
      expect(homes.verdict("new", fileWith(...numbers))).toEqual(removes ? NEEDS_APPROVAL : undefined);
    }
  });
  fc.assert(property, { seed: 20_261_231, numRuns: 60 });
});
