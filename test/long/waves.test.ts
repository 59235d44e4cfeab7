import { expect, test } from "vitest";
import { base, cluster, installedFleet, NEW, OLD, resultsOf } from "../service/cli/modelled-fleet.js";
import { eventually } from "../service/cli/slipway-process.js";
import { at } from "../unit/services/orchestrator/plan/model-cluster.js";

test("a wave's clusters change together, Ctrl-C cancels them all, and one's failure lets the other finish", async () => {
  const { clusters, folder, write, start, slipway } = await installedFleet("a", "b", "c", "d");
  const { a, b, c, d } = clusters;
  write({ "base.yaml": base("k:2") });
  const apply = ["apply", "-f", folder, "--wave-size", "2", "--canary", "a"];
  expect([(await slipway(...apply)).code, a.steps]).toEqual([3, []]);

  for (const model of [b, c]) model.hangsAt = "rootfs";
  const running = start(...apply, "--yes");
  await eventually(() => expect([b.steps.at(-1), c.steps.at(-1)]).toEqual(["rootfs", "rootfs"]));
  running.pressCtrlC();
  const cancelled = await running.ended;
  const states = JSON.parse(cancelled.stdout).clusters.map(({ operation }) => operation?.state);
  expect([cancelled.code, states, d.steps]).toEqual([1, ["succeeded", "cancelled", "cancelled", undefined], []]);

  Object.assign(b, { hangsAt: "", failsAt: "node-gate" });
  c.hangsAt = "";
  expect(resultsOf(await slipway(...apply, "--yes"))).toEqual([
    "canary: a unchanged",
    "wave 1: b failed",
    "wave 1: c changed",
    "wave 2: d not-started",
  ]);
  expect(resultsOf(await slipway(...apply, "--yes", "--skip", "b"))).toEqual([
    "up to date: c unchanged",
    "canary: a unchanged",
    "wave 1: d changed",
  ]);
  expect(d.kubelet).toBe(NEW);
});

test("no cluster changes if one cannot be planned, needs more than --yes, or has an edit that the reviewer could not plan", async () => {
  const { clusters, folder, write, slipway, startAs } = await installedFleet("a", "b");
  const { a, b } = clusters;
  const expectRefusal = async (flags, exitCode, ...codes) => {
    const { code, stdout } = await slipway("apply", "-f", folder, ...flags);
    expect([code, JSON.parse(stdout).error.problems.map((each) => each.code)]).toEqual([exitCode, codes]);
    expect([a.steps, a.kubelet]).toEqual([[], OLD]);
  };
  write({ "b.yaml": cluster("b", b.master, `    - {ips: [${at(21)}, ${at(22)}], roles: [node]}\n`) });
  expect((await slipway("apply", "-f", folder, "--yes", "--cluster", "b")).code).toBe(0);
  write({ "base.yaml": base("k:2"), "b.yaml": cluster("b", b.master) });
  await expectRefusal(["--yes"], 3, "REMOVAL_NEEDS_APPROVAL");
  await expectRefusal(["--yes", "--allow-removal"], 2, "USAGE");
  await expectRefusal(["--yes", "--canary", "bb"], 2, "NOT_IN_FLEET");

  write({ "b.yaml": cluster("b", b.master, "  image: k:3\n") });
  await expectRefusal(["--yes"], 2, "IMAGE_NOT_FOUND", "FLEET_NOT_PLANNED");

  const withEnv = `    - {ips: [${at(21)}, ${at(22)}], roles: [node], env: [Rack=4]}\n`;
  write({ "b.yaml": cluster("b", b.master, withEnv) });
  const { digest, warnings } = JSON.parse((await startAs("plan", "plan", "-f", folder).ended).stdout);
  expect(warnings).toMatchObject([{ code: "PLAN_INCOMPLETE" }]);
  await expectRefusal(["--plan-digest", digest], 3, "PLAN_CHANGED");
});
