import { expect, test } from "vitest";
import { probeCodec, recipeCodec } from "../../../../../lib/contracts/codecs.js";
import { parseNetworkUses } from "../../../../../services/host-agent/observe/probe-host.js";
import { modulesNeeded } from "../../../../../services/orchestrator/cluster/preflight/check-modules.js";
import { at, ModelCluster, masters, workers } from "./model-cluster.js";
import { verdictOf } from "./reading-plans.js";

const PAIR = [...masters(1), ...workers(4)];
const RANGES = '{"networking":{"podSubnet":"100.64.0.0/10,fd00:1::/48","serviceSubnet":"10.96.0.0/22"}}';
const TAILSCALE = "address 3: tailscale0 inet 100.101.2.3/32 scope global";

function withRanges(): ModelCluster {
  const model = new ModelCluster();
  model.recipe.kubeadmDocuments.ClusterConfiguration = RANGES;
  return model;
}

function using(model: ModelCluster, number: number, line: string): ModelCluster {
  model.machine(at(number)).probe = probeCodec.create({ network: { uses: parseNetworkUses(line) } });
  return model;
}

test.each([
  [TAILSCALE, "100.64.0.0/10 holds its address 100.101.2.3 on tailscale0"],
  ["resolver 100.100.2.136", "holds its name server 100.100.2.136"],
  ["route 100.64.0.0/10 dev wg0", "holds its route to 100.64.0.0/10 on wg0"],
  ["route 10.96.2.0/24 via 192.0.2.254 dev eth0", "Services' range 10.96.0.0/22 holds its route to 10.96.2.0/24"],
  ["route fd00:1:0:5::/64 dev eth1 proto kernel", "fd00:1::/48 holds its network fd00:1:0:5::/64"],
])("a new cluster is refused on a host with %s, unless the check is waived", (line, message) => {
  const model = using(withRanges(), 4, line);
  expect(() => model.plan(PAIR)).toThrow(message);
  expect(model.plan(PAIR, { waivedChecks: ["ranges"] }).plan.warnings).toMatchObject([{ code: "RANGE_IN_USE" }]);
});

test.each([
  "route 10.0.0.0/8 via 192.0.2.254 dev eth0",
  "route 10.96.0.0/22 dev eth0 scope link",
  "route 100.64.1.0/24 via 100.64.1.0 dev flannel.1 onlink",
  `route 100.64.0.0/24 via ${at(1)} dev eth0`,
  "address 5: kube-ipvs0 inet 10.96.0.1/32 scope global",
  "resolver 10.96.0.10",
])("%s is no collision", (line) => {
  expect(using(withRanges(), 4, line).plan(PAIR).plan.warnings).toEqual([]);
});

test("a range within the host's own network is only warned of", () => {
  const { warnings } = using(withRanges(), 4, "route 10.0.0.0/8 dev eth1 proto kernel").plan(PAIR).plan;
  expect(warnings).toMatchObject([{ message: expect.stringContaining("is a part of its network 10.0.0.0/8") }]);
});

test("a running cluster refuses a host that collides, unless its masters collide too", () => {
  const model = withRanges();
  model.apply(masters(1));
  using(model, 4, TAILSCALE);
  expect(verdictOf(() => model.plan(PAIR))).toEqual(["INPUT", "RANGE_IN_USE"]);
  expect(using(model, 1, TAILSCALE).plan(PAIR).plan.warnings).toMatchObject([{ code: "RANGE_IN_USE", host: at(4) }]);
});

test("Red Hat's kernel gets the name of its own package", () => {
  const model = new ModelCluster();
  const kernel = { release: "6.12.0-55.el10_0.x86_64", hasModules: true, missingModules: ["br_netfilter"] };
  model.machine(at(4)).probe = probeCodec.create({ kernel });
  const { warnings } = model.plan(PAIR, { waivedChecks: ["modules"] }).plan;
  expect(warnings).toMatchObject([{ next: "run `dnf install kernel-modules-extra-6.12.0-55.el10_0.x86_64`" }]);
});

test.each([
  [{}, ["xt_statistic"]],
  [{ apps: [{ name: "flannel" }] }, ["xt_statistic", "vxlan"]],
  [{ kubeadmDocuments: { KubeProxyConfiguration: '{"mode":"ipvs"}' } }, ["ip_vs"]],
  [{ kubeadmDocuments: { KubeProxyConfiguration: '{"mode":"nftables"}' } }, ["nf_tables"]],
  [{ kubeadmDocuments: { InitConfiguration: '{"skipPhases":["addon/kube-proxy"]}' } }, []],
])("a cluster with %j asks only for its own parts' modules", (recipe, expected) => {
  const telling = ["xt_statistic", "vxlan", "ip_vs", "nf_tables"];
  expect(modulesNeeded(recipeCodec.create(recipe)).filter((name) => telling.includes(name))).toEqual(expected);
});
