import { expect, test } from "vitest";
import { at, workers } from "./model-cluster.js";
import { installed, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

const copy = (terms = {}, selection = {}) => ({
  workflow: "copy",
  listed: [],
  exact: false,
  copy: { file: "upload", path: "/etc/motd", mode: 0o644, unpack: false, sizeBytes: 12, ...terms },
  selection: { roles: [], addresses: [], ...selection },
});

test("a file goes to every host in one stage, and the cluster's record stays as it is", () => {
  const { plan } = installed().plan(USUAL, copy());
  expect(stepsOf(plan)).toEqual(["copy 1 2 3 4 5"]);
  expect(plan).toMatchObject({ keepsRecord: true, inputs: { path: "/etc/motd", mode: "644" } });
  expect(plan.changes[0].detail).toBe("12 bytes to /etc/motd");
});

test("a folder goes to the chosen hosts only", () => {
  const { plan } = installed().plan(USUAL, copy({ path: "/srv/", unpack: true }, { roles: ["node"] }));
  expect([stepsOf(plan), plan.changes[0].detail]).toEqual([["copy 4 5"], "into /srv/"]);
});

test("a host that is down does not stop the copy to the others", () => {
  const model = installed();
  model.machine(at(5)).down = true;
  expect(stepsOf(model.plan(USUAL, copy()).plan)).toEqual(["copy 1 2 3 4 5"]);
});

test("nothing is copied to a host that has not joined", () => {
  expect(verdictOf(() => installed().plan([...USUAL, ...workers(6)], copy()))).toEqual(["INPUT", "NOT_A_MEMBER"]);
});
