import { describe, expect, test } from "vitest";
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

describe("what an earlier installer has left", () => {
  const LVSCARE = {
    tool: "sealer",
    balancers: ["/kube-lvscare.yaml"],
    balancerClients: ["kubelet"],
    hasHostsLines: true,
  };
  const endpoint = (controlPlaneEndpoint) => ({ clusterConfiguration: JSON.stringify({ controlPlaneEndpoint }) });
  const SEALERS = endpoint("apiserver.cluster.local:6443");
  function leftWith(byHost) {
    const model = foreignCluster();
    model.recipe.hasOptionalScripts = true;
    Object.assign(model.recipe.registry, { domain: "sea.hub", port: 5000 });
    for (const [number, predecessor] of Object.entries(byHost))
      model.machine(at(number)).facts = {
        predecessor: { balancers: [], balancerClients: [], ...predecessor },
        listeningPorts: [5000].slice(predecessor.registryFolder ? 0 : 1),
      };
    return model;
  }

  test("a balancer goes only after the node has left it, and its names only after Slipway's are there", () => {
    expect(
      phasesOf(adopt(leftWith({ 4: LVSCARE }), USUAL, SEALERS), 4)
        .slice(7)
        .join(" "),
    ).toBe("host-aliases api-proxy retire-names check-endpoint switch-endpoint api-proxy retire-balancer");
  });

  test.each([
    ["", true],
    ["localhost:6443", true],
    [`${at(1)}:6443`, true],
    ["lb.example.com:6443", false],
    ["apiserver.cluster.local:7443", false],
  ])("the endpoint %j gives way to Slipway's: %s", (running, isReplaced) => {
    expect(stepsOf(adopt(leftWith({}), USUAL, endpoint(running))).includes("end-endpoint-change")).toBe(isReplaced);
  });

  test.each([
    ["another program uses it", { ...LVSCARE, balancerClients: ["cilium-agent", "kubelet"] }, USUAL],
    ["a Node is not listed", LVSCARE, [...masters(1, 2, 3), ...workers(4)]],
  ])("the balancer and the endpoint stay while %s", (_why, predecessor, listed) => {
    const plan = adopt(leftWith({ 4: predecessor }), listed, SEALERS);
    expect(phasesOf(plan, 4).at(-1)).toBe("node-settings");
    expect(plan.warnings.map(({ code }) => code)).toContain("EARLIER_BALANCER");
  });

  test("a registry stops only once every replica has its images", () => {
    const { stages } = adopt(leftWith({ 1: { registryFolder: "/var/lib/registry", registryName: "sea.hub" } }));
    const stage = (phase) => stages.find((each) => each.phase === phase);
    expect(stage("registry-sync")).toMatchObject({
      vital: true,
      waitFor: ["take-old-images"],
      topology: { registrySources: [at(1)] },
    });
    expect(stage("retire-registry").waitFor).toContain("registry-sync");
  });

  test.each([
    ["whose name would stop answering", { registryName: "sealos.hub" }],
    ["whose login would be dropped", { registryName: "sea.hub", registryHasLogin: true }],
  ])("a registry %s is refused", (_what, registry) => {
    const model = leftWith({ 1: { registryFolder: "/var/lib/registry", ...registry } });
    expect(verdictOf(() => adopt(model))).toEqual(["REFUSED", "CANNOT_ADOPT"]);
  });
});
