import { expect, test } from "vitest";
import { at, host } from "./model-cluster.js";
import { changesOf, installed, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

const UPGRADE = { workflow: "upgrade", listed: [], exact: false };
const NEXT = { image: "k:2", imageDigest: "sha256:2", kubernetesVersion: "v1.35.0", nodeFiles: "2" };

function outdated(hosts = USUAL) {
  const model = installed(hosts);
  Object.assign(model.recipe, NEXT);
  return model;
}

test("an upgrade moves every member to the new image, and a second one has nothing to do", () => {
  const model = outdated();
  expect(changesOf(model.apply(USUAL, UPGRADE))).toEqual([
    "upgrade",
    ...[1, 2, 3].map((number) => `upgrade-control-plane ${number}`),
    ...[1, 2, 3, 4, 5].map((number) => `upgrade-node ${number}`),
  ]);
  expect(model.plan(USUAL, UPGRADE).plan.stages).toEqual([]);
});

test("an upgrade neither adds nor removes a host, whatever its file lists", () => {
  const { plan } = outdated().plan([...USUAL.slice(0, 4), host(6, "node")], UPGRADE);
  expect(changesOf(plan).filter((each) => /^(add|remove)-/.test(each))).toEqual([]);
  expect(changesOf(plan)).toContain("upgrade-node 5");
});

test("an upgrade to the present image repairs no node", () => {
  const model = installed();
  model.machine(at(4)).broken = ["kubelet"];
  expect(model.plan(USUAL, UPGRADE).plan.stages).toEqual([]);
});

test("an upgrade borrows a spare host, and gives it back", () => {
  const hosts = [...USUAL, host(9, "node", { roles: ["spare", "node"] })];
  const steps = stepsOf(outdated(hosts).plan(hosts, UPGRADE).plan);
  expect(steps.filter((step) => /^(join-worker|drain|release-host) [19]$/.test(step))).toEqual([
    "join-worker 9",
    "drain 1",
    "drain 9",
    "release-host 9",
  ]);
});

test("a cluster whose install has not finished is not upgraded", () => {
  const model = outdated();
  model.state = undefined;
  expect(verdictOf(() => model.plan(USUAL, UPGRADE))).toEqual(["REFUSED", "INSTALL_UNFINISHED"]);
});
