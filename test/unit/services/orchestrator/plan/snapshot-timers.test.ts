import { expect, test } from "vitest";
import { filesForMaster } from "../../../../../lib/backup/master-files.js";
import { at, ModelCluster, masters } from "./model-cluster.js";
import { draftPlan } from "./pinned-plans.js";

/** The plan for a second master, beside a first whose timer writes unencrypted snapshots to `running`. */
function planWith(snapshots, running, workflow = "apply") {
  const model = new ModelCluster();
  model.apply(masters(1));
  model.recipe.snapshots = {
    everySeconds: 60,
    keep: 1,
    folder: "/b",
    recipients: [],
    unencrypted: false,
    ...snapshots,
  };
  const task = model.task(masters(1, 2), { workflow });
  const observed = model.observe(task);
  for (const { address, observation } of observed.hosts.values())
    Object.assign(observation.facts, {
      snapshotTimer: "",
      unencryptedSnapshotFolder: address === at(1) ? running : "",
    });
  const { changes, warnings } = draftPlan(task, observed).plan;
  const timers = changes.filter(({ action }) => action === "snapshot-timer").map(({ host }) => host);
  return { timers, warnings: warnings.map(({ code }) => code) };
}

test("a folder of the user's needs recipients or `unencrypted`, and the default folder neither", () => {
  for (const running of ["", "/another"]) expect(() => planWith({}, running)).toThrow("unencrypted");
  for (const choice of [{ recipients: ["age1"] }, { unencrypted: true }, { folder: "" }])
    expect(planWith(choice, "").timers).toEqual([at(1), at(2)]);
});

test("a timer that already runs there goes on, and a recorded spec never stops a scale-up", () => {
  expect(planWith({}, "/b").timers).toEqual([at(1), at(2)]);
  expect(planWith({}, "/b", "scale-up").timers).toEqual([at(2)]);
  expect(planWith({}, "", "scale-up")).toEqual({ timers: [], warnings: ["SNAPSHOTS_UNENCRYPTED"] });
});

test("a restored master gets its own files, or a lost master's", () => {
  const saved = ["a", "b", "c"].map((address) => ({ address }));
  const restored = ["x", "b", "y", "z"];
  expect(restored.map((address) => filesForMaster(saved, restored, address).address)).toEqual(["a", "b", "c", "a"]);
});
