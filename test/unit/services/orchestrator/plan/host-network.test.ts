import { expect, test } from "vitest";
import type { HostNetwork, Plan } from "../../../../../lib/contracts/types.js";
import {
  hostNetworkVersion,
  isExempt,
  type NetworkSettings,
  parseHostNetwork,
} from "../../../../../lib/hosts/host-network.js";
import { surroundingsOf } from "../../../../../services/orchestrator/planning/cluster-network.js";
import { withHostNetwork } from "../../../../../services/orchestrator/planning/host-network.js";
import { WORKFLOWS } from "../../../../../services/orchestrator/workflows/index.js";
import { at, ModelCluster, masters, workers } from "./model-cluster.js";
import { changesOf, installed, scaleDown, stepsOf, USUAL } from "./reading-plans.js";

const settingsOf = ({ inputs }: Pick<Plan, "inputs">): NetworkSettings => JSON.parse(inputs["host-network"] ?? "");

/** A cluster whose hosts are all up to date, but for what `changed` says of some, by their numbers. */
function clusterWith(changed: Record<number, Partial<HostNetwork>>): ModelCluster {
  const model = installed();
  const exemptions = [..."localhost 127.0.0.1 ::1 apiserver.cluster.local hub api .svc .cluster.local".split(" ")];
  for (const number of [1, 2, 3, 4, 5]) {
    const address = at(number);
    const network: HostNetwork = {
      ...parseHostNetwork(() => []),
      ...{ version: hostNetworkVersion(), exemptions: [...exemptions, at(1), at(2), at(3)] },
      ...{ nameServers: [at(53)], resolver: "slipway", joinedAddress: address, kubeletName: `h${number}` },
      ...changed[number],
    };
    model.machine(address).facts = { network };
  }
  return model;
}

const planOf = (changed: Record<number, Partial<HostNetwork>>): Plan => clusterWith(changed).plan(USUAL).plan;

test("a cluster that is up to date needs nothing", () => {
  expect(planOf({}).stages).toEqual([]);
});

test("an install exempts the cluster's names, ranges and masters, and offers every host's name servers", () => {
  const model = new ModelCluster();
  const networking = { podSubnet: "10.1.0.0/16", serviceSubnet: "10.2.0.0/22", dnsDomain: "k8s.corp" };
  model.recipe.kubeadmDocuments.ClusterConfiguration = JSON.stringify({ networking, controlPlaneEndpoint: "lb:443" });
  model.machine(at(5)).facts = {
    network: { ...parseHostNetwork(() => []), nameServers: [at(53)], hasLoginProxy: true },
  };
  const { plan } = model.plan(USUAL);
  const { exemptions, nameServers } = settingsOf(plan);
  for (const host of ["hub", "lb", "apiserver.cluster.local", "a.b.svc.k8s.corp", "10.1.9.9", "10.2.0.1", at(3)])
    expect(isExempt(exemptions.join(), host), host).toBe(true);
  expect(nameServers).toEqual([at(53)]);
  expect(plan.inputs.members).toBe([1, 2, 3, 4, 5].map(at).join());
});

test("a running cluster's own DNS domain is exempted, even if it is the default and the file names another", () => {
  const model = new ModelCluster();
  model.recipe.kubeadmDocuments.ClusterConfiguration = JSON.stringify({ networking: { dnsDomain: "k8s.corp" } });
  const task = model.task(USUAL);
  const draft = WORKFLOWS.apply.plan(task.terms, model.observe(task));
  const clusterConfiguration = JSON.stringify({ networking: { podSubnet: "10.1.0.0/16" } });
  const observed = { ...model.observe(task), live: { nodes: [], clusterConfiguration } };
  const { plan } = withHostNetwork(draft, surroundingsOf(draft, task.terms, observed, ["repairsHostNetwork"]));
  expect(settingsOf(plan).exemptions).toContain(".cluster.local");
  expect(settingsOf(plan).exemptions).not.toContain(".k8s.corp");
});

test("the next apply sets up a healthy node of an earlier release and restarts nothing, and a scale-down leaves it", () => {
  const model = clusterWith({ 4: { version: "", exemptions: [], resolver: "host", runsCoredns: true } });
  const { plan } = model.plan(USUAL);
  expect([changesOf(plan), stepsOf(plan)]).toEqual([["update-network 4"], ["host-aliases 4"]]);
  expect(settingsOf(plan.stages[0] as Plan["stages"][0])).toMatchObject({
    kubeletRestarts: [],
    containerdRestarts: [],
  });
  expect(changesOf(model.plan([], scaleDown(5, false)).plan)).toEqual(["remove-worker 5"]);
});

test.each<[string, Partial<HostNetwork>, string[], RegExp]>([
  ["another host's resolver file", { resolver: "unusable", resolverFile: "/run/r" }, ["restart-kubelet 4"], /\/run\/r/],
  [
    "no name server",
    { resolver: "unusable", runsCoredns: true },
    ["restart-kubelet 4", "restart-dns 4"],
    /no name server/,
  ],
  ["a new name", { kubeletName: "other" }, ["restart-kubelet 4"], /renamed to other.*stay h4/],
  ["a proxy for the API", { kubeletExemptions: "localhost" }, ["restart-kubelet 4"], /proxy/],
  [
    "a proxy for a replica",
    { containerdExemptions: `hub,${at(0)}/31` },
    ["restart-containerd 4"],
    /at 192.0.2.2, 192.0.2.3 /,
  ],
  ["new name servers", { runsCoredns: true, formerUpstreams: [at(52)] }, ["restart-dns 4"], /still asks 192.0.2.52/],
  ["lost its name servers", { nameServers: [], runsCoredns: true }, ["update-network 4", "restart-dns 4"], /resolver/],
])("a node that has %s gets each restart announced, with its reason", (_, network, changes, reason) => {
  const plan = planOf({ 4: network });
  expect(changesOf(plan)).toEqual(changes);
  expect(plan.changes[0]?.detail).toMatch(reason);
  const restarts = (what: string): string[] => (changes.includes(`restart-${what} 4`) ? [at(4)] : []);
  const [stage] = plan.stages.filter(({ phase }) => phase === "host-aliases");
  expect(stage ? settingsOf(stage) : { kubeletRestarts: [], containerdRestarts: [] }).toMatchObject({
    kubeletRestarts: restarts("kubelet"),
    containerdRestarts: restarts("containerd"),
  });
  expect(stepsOf(plan).includes("restart-dns")).toBe(restarts("dns").length > 0);
});

test("a host keeps the name servers that it has borrowed for as long as another host has them", () => {
  const borrower = { nameServers: [], borrowedNameServers: [at(54)], runsCoredns: true };
  expect(planOf({ 4: borrower, 5: { nameServers: [at(54)] } }).stages).toEqual([]);
  expect(changesOf(planOf({ 4: borrower }))).toEqual(["update-network 4", "restart-dns 4"]);
});

test("a new master restarts only the containerds that would call its replica through a proxy", () => {
  const covered = { containerdExemptions: `hub,${at(0)}/24` };
  const model = clusterWith({ 4: { containerdExemptions: ["hub", at(1), at(2), at(3)].join() }, 5: covered });
  const { plan } = model.plan([...masters(1, 2, 3, 6), ...workers(4, 5)]);
  expect(changesOf(plan).filter((each) => each.startsWith("restart"))).toEqual(["restart-containerd 4"]);
  expect(settingsOf(plan).containerdRestarts).toEqual([at(4)]);
});

test.each([
  ["*", "sea.hub", true],
  ["hub", "sea.hub", true],
  [" .HUB ", "sea.hub", true],
  ["*.sea.hub", "sea.hub", false],
  ["a.hub", "sea.hub", false],
  ["sea.hub:5000", "sea.hub", true],
  ["", "sea.hub", false],
  ["10.0.0.0/8,bad/range", "sea.hub", false],
  ["0.1", "10.0.0.1", false],
  ["fd00::/64", "fd00::1", true],
  ["[fd00::1]:5000", "fd00::1", true],
])("no_proxy=%s exempts %s: %s", (noProxy, host, expected) => {
  expect(isExempt(noProxy, host)).toBe(expected);
});
