import { once } from "node:events";
import { expect, test } from "vitest";
import { at, host, ModelCluster } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { failAt, HOSTS, pauseAt, stage, until } from "./staged-operation.js";

function upgrading(act, policy = {}) {
  const model = new ModelCluster();
  model.apply(HOSTS);
  Object.assign(model.recipe, { imageDigest: "sha256:2", kubernetesVersion: "v1.35.0" });
  model.survey = { provider: "openshift", sources: ["a"], extras: [] };
  const plan = model.plan.bind(model);
  model.plan = (hosts) => plan(hosts, { policy });
  return stage(act, { model, hosts: [...HOSTS, host(9, "node", { roles: ["spare", "node"] })] });
}

test("a failed gate stops the rollout, the rest of its batch is finished, and the spare is given back", async () => {
  const pause = pauseAt("upgrade-node 5");
  const { steps, on, finish, operations } = await upgrading(
    async (name) => {
      await (name === "node-gate 4"
        ? until(() => expect(steps).toContain("upgrade-node 5")).then(pause.release)
        : pause.act(name));
      failAt("node-gate 4")(name);
    },
    { maxUnavailable: "2" },
  );
  expect((await finish()).state).toBe("failed");
  expect([on(4).at(-1), on(5).at(-1), on(9).at(-1), steps.includes("end-upgrade")]).toEqual([
    "node-gate",
    "end-turn",
    "release-host",
    false,
  ]);
  await expect(operations.resume("op", "me")).rejects.toThrow("extra capacity");
});

test("a cancel stops a drain, and the spare is still drained and given back", async () => {
  const { steps, on, finish, operations } = await upgrading((name, { signal }) =>
    name === "drain 4" ? once(signal, "abort").then(() => signal.throwIfAborted()) : undefined,
  );
  const ending = finish();
  await until(() => expect(steps).toContain("drain 4"));
  await operations.cancel("op", "me");
  expect((await ending).state).toBe("cancelled");
  expect([on(4).at(-1), on(5).includes("drain"), on(9).at(-1)]).toEqual(["drain", false, "release-host"]);
});

test.each([
  ["stop", false],
  ["continue", true],
])(
  "a spare that fails to join is put back and stays on record; under %s, the upgrade goes on: %s",
  async (onTimeout, goesOn) => {
    const { steps, on, finish, context } = await upgrading(failAt("join-worker 9"), { surge: { onTimeout } });
    expect((await finish()).hosts.at(-1)).toBe("failed, rolled back");
    expect([steps.includes("drain 1"), steps.includes("end-upgrade"), on(9).includes("drain")]).toEqual([
      goesOn,
      goesOn,
      false,
    ]);
    expect((await context.records.clusters.get("c")).removedHosts).not.toContain(at(9));
  },
);

test.each([
  [["reserve-machines"], true],
  [["drain 4", "check-capacity"], false],
])("when %j fails, the machines are released: %s", async (failing, isReleased) => {
  const { steps, finish } = await upgrading(failAt(...failing), { surge: { provider: "openshift" } });
  expect((await finish()).state).toBe("failed");
  expect([steps.includes("check-capacity"), steps.includes("release-machines")]).toEqual([true, isReleased]);
});
