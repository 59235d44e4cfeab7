import { expect, test } from "vitest";
import { at, masters, workers } from "./model-cluster.js";
import { draftPlan } from "./pinned-plans.js";
import { changesOf, installed, phasesOf, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

/** A running cluster with no trace of Slipway on its hosts or its Nodes. */
function foreignCluster() {
  const model = installed();
  model.state = undefined;
  model.recorded = [];
  for (const machine of model.machines.values()) Object.assign(machine, { owner: undefined, replica: undefined });
  for (const node of model.nodes.values()) Object.assign(node, { record: undefined, containerRuntime: "containerd" });
  return model;
}

function adopt(model, listed = USUAL, live = {}) {
  const task = model.task(listed, { workflow: "adopt" });
  const observed = { ...model.observe(task), adopting: true };
  Object.assign(observed.live, { cgroupDriver: "systemd", ...live });
  return draftPlan(task, observed).plan;
}

test("every listed Node is marked and gets Slipway's files, and no kubelet or control plane restarts", () => {
  const plan = adopt(foreignCluster());
  expect(changesOf(plan)).toEqual([1, 2, 3, 4, 5].map((number) => `adopt ${number}`));
  expect(stepsOf(plan)[0]).toBe("save-state");
  expect(phasesOf(plan, 4).join(" ")).toBe(
    "mark-host adopt-node host-aliases rootfs registry-client api-proxy node-settings",
  );
});

test("a cluster that is Slipway's already has nothing to adopt", () => {
  const model = installed();
  model.state.cluster = "c";
  expect(adopt(model).stages).toEqual([]);
});

test("a worker that the file leaves out is left alone", () => {
  const { warnings, stages } = adopt(foreignCluster(), [...masters(1, 2, 3), ...workers(4)]);
  expect(warnings).toMatchObject([{ code: "UNMANAGED_NODE", host: at(5) }]);
  expect(phasesOf({ stages }, 5)).toEqual([]);
});

test("sealer's copy of the Clusterfile is removed last", () => {
  expect(stepsOf(adopt(foreignCluster(), USUAL, { hasSealerClusterfile: true })).at(-1)).toBe(
    "remove-sealer-clusterfile",
  );
});

test("SELinux stays as it is on a node that already runs", () => {
  const model = foreignCluster();
  model.recipe.hostConfig = { selinux: "permissive" };
  model.machine(at(4)).facts = { joined: false, activeSettings: ["selinux"] };
  expect(phasesOf(adopt(model), 4)).not.toContain("selinux");
});

test.each([
  ["a master that is not listed", [...masters(1, 2), ...workers(4, 5)], {}, ["REFUSED", "CANNOT_ADOPT"]],
  ["a worker that is listed as a master", masters(1, 2, 3, 4), {}, ["INPUT", "WRONG_ROLE"]],
  ["a host that is no Node", [...USUAL, ...workers(6)], {}, ["INPUT", "NOT_A_MEMBER"]],
  ["another cgroup driver", USUAL, { cgroupDriver: "cgroupfs" }, ["REFUSED", "CANNOT_ADOPT"]],
])("%s stops the adoption", (_, listed, live, verdict) => {
  expect(verdictOf(() => adopt(foreignCluster(), listed, live))).toEqual(verdict);
});
