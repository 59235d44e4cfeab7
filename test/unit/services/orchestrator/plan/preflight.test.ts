import { expect, test } from "vitest";
import { at, host, ModelCluster, masters, workers } from "./model-cluster.js";
import { changesOf, installed, phasesOf, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

const PAIR = [...masters(1), ...workers(4)];

function withFacts(number, facts, model = new ModelCluster()) {
  model.machine(at(number)).facts = facts;
  return model;
}

test.each([
  ["clock", "CLOCK_SKEW", { clockOffsetMs: -45_000, clockErrorMs: 100 }],
  ["memory", "TOO_LITTLE_MEMORY", { memoryBytes: 2 ** 30 }],
  ["cpus", "TOO_FEW_CPUS", { cpus: 1 }],
  ["swap", "SWAP_ON", { hasSwap: true }],
  ["ports", "PORT_IN_USE", { listeningPorts: [22, 2379] }],
  ["cgroups", "CGROUPS_UNFIT", { cgroupControllers: ["cpu"] }],
  ["tools", "TOOLS_MISSING", { missingTools: ["tar"] }],
  ["names", "INVALID_NODE_NAME", { hostname: "web_1" }],
])("the check %s refuses a master, and only warns once it is waived", (check, code, facts) => {
  const model = withFacts(1, facts);
  expect(verdictOf(() => model.plan(PAIR))).toEqual(["INPUT", code]);
  expect(model.plan(PAIR, { waivedChecks: [check] }).plan.warnings).toMatchObject([{ check, code, host: at(1) }]);
});

test.each([
  ["a slow link", { clockOffsetMs: 50_000, clockErrorMs: 25_000 }],
  ["a small worker", { cpus: 1, memoryBytes: 2 ** 30 }],
  ["a port that only masters need", { listeningPorts: [2379] }],
  ["a name in capitals", { hostname: "Web-A1" }],
])("%s is no problem", (_, facts) => {
  expect(withFacts(4, facts).plan(PAIR).plan.warnings).toEqual([]);
});

test("a new host's clock is compared with the cluster's, not with the operator's", () => {
  const model = withFacts(1, { clockOffsetMs: 3_600_000 }, installed(masters(1)));
  expect(verdictOf(() => model.plan(PAIR))).toEqual(["INPUT", "CLOCK_SKEW"]);
  expect(verdictOf(() => withFacts(4, { clockOffsetMs: 3_600_000 }, model).plan(PAIR))).toBeUndefined();
});

test("what the image or the kubeadm documents see to is not held against a host", () => {
  const model = withFacts(1, { hasSwap: true, cpus: 1 });
  model.recipe.turnsSwapOff = true;
  model.recipe.kubeadmDocuments.InitConfiguration = '{"nodeRegistration":{"ignorePreflightErrors":["NumCPU"]}}';
  expect(verdictOf(() => model.plan(PAIR))).toBeUndefined();
});

test.each([
  [["192.0.2.0/24"], ["INPUT", "NO_SERVICE_ROUTE"]],
  [["fe80::/64", "10.0.0.0/8"], undefined],
])("a host with just the routes %j gives %j", (routes, verdict) => {
  const model = withFacts(4, { routes });
  model.recipe.kubeadmDocuments.ClusterConfiguration = '{"networking":{"serviceSubnet":"10.96.0.0/22"}}';
  expect(verdictOf(() => model.plan(PAIR))).toEqual(verdict);
});

test("folders on one disk add up", () => {
  const model = new ModelCluster();
  model.recipe.layers.amd64.layers = [{ sizeBytes: 2 ** 27, unpackedBytes: 2 ** 28 }];
  const disks = (second) =>
    [
      ["/r", "1"],
      ["/var/lib/containerd", second],
    ].map(([folder, device]) => ({ folder, device, freeBytes: 2 ** 29 }));
  model.machine(at(4)).probe = { disks: disks("2"), blocked: [] };
  expect(verdictOf(() => model.plan(PAIR))).toBeUndefined();
  model.machine(at(4)).probe.disks = disks("1");
  expect(verdictOf(() => model.plan(PAIR))).toEqual(["INPUT", "DISK_TOO_SMALL"]);
});

test("names clash whatever their case, with members too, unless a plugin or UseIPasNodeName settles them", () => {
  const model = withFacts(4, { hostname: "H1" }, installed(masters(1)));
  expect(verdictOf(() => model.plan(PAIR))).toEqual(["INPUT", "DUPLICATE_NODE_NAME"]);
  const named = (hostname) => [...masters(1), host(4, "node", { hostname })];
  expect(phasesOf(model.plan(named("web")).plan, 4).slice(0, 4)).toEqual([
    "preflight",
    "host-aliases",
    "hostname",
    "rootfs",
  ]);
  expect(verdictOf(() => withFacts(4, {}, model).plan(named("h1")))).toEqual(["INPUT", "DUPLICATE_NODE_NAME"]);
  model.recipe.env.UseIPasNodeName = "true";
  expect(verdictOf(() => model.plan(named("h1")))).toBeUndefined();
});

test("a changed Config reaches every host, and a host's changed env that host alone", () => {
  const model = installed();
  model.recipe.templates = [{ path: "etc/a.tmpl", mode: 0, source: '{{ or .Rack "" }}', env: {}, changes: [] }];
  expect(stepsOf(model.apply(USUAL))).toEqual(["rootfs-files 1 2 3 4 5", "node-settings 1 2 3 4 5"]);
  const racked = [...USUAL.slice(0, -1), host(5, "node", { env: { Rack: "2" } })];
  expect(changesOf(model.apply(racked))).toEqual(["update-files 5"]);
  expect(model.plan(racked).plan.stages).toEqual([]);
});

test("a key that one host lacks is reported before any host changes", () => {
  const model = new ModelCluster();
  model.recipe.templates = [{ path: "etc/a.tmpl", mode: 0, source: "{{ .Rack }}", env: {}, changes: [] }];
  expect(() => model.plan([host(1, "master", { env: { Rack: "1" } }), ...workers(4)])).toThrow(
    `for ${at(4)}, env has no key Rack`,
  );
});
