import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { packagePath } from "../../../lib/package-path.js";
import { writeFiles } from "../../support/write-files.js";
import { base, cluster, installedFleet, NEW, OLD, resultsOf } from "./modelled-fleet.js";
import { run, SLIPWAY, startProcess, temporaryFolder } from "./slipway-process.js";

test("an upgrade whose canary fails leaves the other cluster untouched, however often it is run", async () => {
  const { clusters, start, slipway } = await installedFleet("harbour", "staging");
  const { harbour, staging } = clusters;
  const upgrade = ["upgrade", "k:2", "--all", "--canary", "staging", "--yes"];
  const expectStop = (ended, state, code) => {
    expect([ended.code, resultsOf(ended)]).toEqual([1, [`canary: staging ${state}`, "wave 1: harbour not-started"]]);
    expect(JSON.parse(ended.stdout).clusters[0].problems).toMatchObject([{ code }]);
    expect([harbour.steps, harbour.kubelet]).toEqual([[], OLD]);
  };

  staging.failsAt = "node-gate";
  expectStop(await slipway(...upgrade), "failed", "BROKEN");

  // The upgrade itself now succeeds, and the canary breaks only after it has passed its first check.
  staging.failsAt = "";
  const soaking = start(...upgrade, "--soak", "1s");
  soaking.child.stderr.on("data", () => {
    if (soaking.printed.stderr.includes("before checking again"))
      staging.problemsOn[NEW] = [{ code: "DNS_NOT_READY", severity: "error", message: "CoreDNS crashes" }];
  });
  expectStop(await soaking.ended, "failed-checks", "DNS_NOT_READY");
  expect(staging.kubelet).toBe(NEW);

  // The canary has nothing left to do, which must not count as passing.
  staging.steps = [];
  expectStop(await slipway(...upgrade), "failed-checks", "DNS_NOT_READY");

  staging.problemsOn[NEW] = [{ code: "DISK_LOW", severity: "warning", message: "a disk is filling" }];
  const ended = await slipway(...upgrade);
  expect([ended.code, resultsOf(ended)]).toEqual([0, ["canary: staging unchanged", "wave 1: harbour changed"]]);
  expect([harbour.kubelet, staging.steps]).toEqual([NEW, []]);
});

test("the manual's pipeline applies just what the role plan was shown, and the same digest finishes a stopped run", async () => {
  const { clusters, home, write, operator } = await installedFleet("harbour", "staging");
  const { harbour, staging } = clusters;
  const { jobs } = parse(readFileSync(packagePath("docs/examples/fleet-pipeline.yml"), "utf8"));
  writeFiles(home, { "bin/slipway": `#!/bin/sh\nexec '${SLIPWAY.join("' '")}' "$@"\n` });
  const runStep = (job, name, env) => {
    const script = `cd "$RUNNER_TEMP"\n${jobs[job].steps.find((step) => step.name === name).run}`;
    const runner = { RUNNER_TEMP: home, PATH: `${join(home, "bin")}:${process.env.PATH}` };
    return startProcess(home, ["bash", "-ec", script], { ...runner, ...env }).ended;
  };

  write({ "base.yaml": base("k:2") });
  const planned = await runStep("plan", "Plan", { ...operator, SLIPWAY_TOKEN: "plan", SSH_KEY: "" });
  expect(planned.code, planned.stderr).toBe(0);
  expect(planned.stderr).toMatch(/Plan for the cluster harbour \(k:2\).*Plan for the cluster staging \(k:2\)/s);
  const { digest } = JSON.parse(readFileSync(join(home, "plan.json"), "utf8"));
  const merge = () => runStep("apply", "Apply", { ...operator, DIGEST: digest });
  const expectRefusal = async () => {
    const { code, stderr } = await merge();
    expect([code, stderr.match(/the plan of the cluster \w+/g)]).toEqual([3, ["the plan of the cluster harbour"]]);
    expect([harbour.steps, staging.steps]).toEqual([[], []]);
  };

  write({ "harbour.yaml": cluster("harbour", harbour.master, "  drain: {timeout: 1m}\n") });
  await expectRefusal();
  write({ "harbour.yaml": cluster("harbour", harbour.master) });
  // The files are the reviewed ones again, but the cluster has drifted, so its plan has grown.
  const node = harbour.nodes.get(harbour.master);
  const { labels } = node;
  node.labels = {};
  await expectRefusal();
  node.labels = labels;

  staging.problemsOn[NEW] = [{ code: "DNS_NOT_READY", severity: "error", message: "CoreDNS crashes" }];
  const stopped = await merge();
  expect([stopped.code, staging.kubelet, harbour.steps], stopped.stderr).toEqual([1, NEW, []]);
  expect(stopped.stderr).toContain("the waves stopped at staging, and did not start on harbour");
  staging.problemsOn = {};
  expect([(await merge()).code, harbour.kubelet]).toEqual([0, NEW]);
});

test("a folder's problems are reported once, in the file that has them, before any server is needed", async () => {
  const home = temporaryFolder();
  const folder = writeFiles(join(home, "clusters"), {
    "base.yaml": base("k:1", "  agentPool: no pool\n"),
    "a.yaml": cluster("a", "192.0.2.1"),
    "b/Clusterfile": cluster("a", "192.0.2.2").replace("base.yaml", "../base.yaml"),
    "c.yml": "kind: Clustre\n",
    "README.md": "Our clusters.",
  });
  symlinkSync("nowhere", join(folder, ".#a.yaml"));
  const { code, stdout } = await run(home, "validate", "-f", folder, "--json");
  const found = JSON.parse(stdout).error.problems.map((each) => [each.file.slice(folder.length), each.line, each.code]);
  expect([code, found]).toEqual([
    2,
    [
      ["/base.yaml", 5, "INVALID_AGENT_POOL"],
      ["/c.yml", 1, "NO_CLUSTER"],
      ["/c.yml", 1, "UNKNOWN_KIND"],
      ["/b/Clusterfile", undefined, "DUPLICATE_CLUSTER"],
    ],
  ]);
});
