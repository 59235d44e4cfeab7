import { expect, test } from "vitest";
import { ModelCluster, masters, workers } from "./model-cluster.js";
import { changesOf, phasesOf, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

function k0sCluster() {
  const model = new ModelCluster();
  model.recipe.clusterRuntime = "k0s";
  return { model, install: model.apply(USUAL) };
}

test("an install of k0s has none of kubeadm's extra steps", () => {
  const phases = phasesOf(k0sCluster().install, 2);
  expect(phases).toContain("join-master");
  expect(phases.filter((phase) => /register-master|prefetch-images|renew-certificates/.test(phase))).toEqual([]);
});

test("hosts join and leave a cluster of k0s", () => {
  const { plan } = k0sCluster().model.plan([...masters(1, 2, 6), ...workers(4, 7)], { allowRemoval: true });
  expect(changesOf(plan).filter((each) => /^(add|remove)-/.test(each))).toEqual([
    ...["add-master 6", "add-worker 7", "remove-master 3", "remove-worker 5"],
  ]);
});

test("k0s upgrades its control plane with each node, in no turn of its own", () => {
  const { model } = k0sCluster();
  Object.assign(model.recipe, { imageDigest: "sha256:2", kubernetesVersion: "v1.35.0", nodeFiles: "2" });
  expect(stepsOf(model.plan(USUAL).plan).filter((step) => /^(upgrade-|update-settings)/.test(step))).toEqual(
    [1, 2, 3, 4, 5].map((number) => `upgrade-node ${number}`),
  );
});

test("adoption, restore and certificate renewal are refused on k0s", () => {
  const { model } = k0sCluster();
  const renewal = { workflow: "cert-renew", renewal: { names: [], lifetimeSeconds: 0 } };
  for (const request of [{ workflow: "adopt" }, model.backup(), renewal])
    expect(verdictOf(() => model.plan(USUAL, request))).toEqual(["INPUT", "NOT_FOR_K0S"]);
});
