import fc from "fast-check";
import { expect, test } from "vitest";
import { compareVersions } from "../../../../../lib/cluster/kubernetes-version.js";
import { at, host, masters, workers } from "./model-cluster.js";
import { changesOf, installed, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

const NEXT = { imageDigest: "sha256:2", kubernetesVersion: "v1.35.0", nodeFiles: "2" };
const SPARE = host(9, "node", { roles: ["spare", "node"] });
const documents = (kind, document) => ({ kubeadmDocuments: { [kind]: JSON.stringify(document) } });

function moving(changes, hosts = USUAL) {
  const model = installed(hosts);
  Object.assign(model.recipe, changes);
  return model;
}
const only = (plan, pattern) => stepsOf(plan).filter((step) => pattern.test(step));

test("all is staged before any node is touched, and every API server goes before any kubelet", () => {
  expect(only(moving(NEXT).plan(USUAL).plan, /^(upgrade-|backup|rootfs|pull|drain|\w+-upgrade)/)).toEqual([
    ...["upgrade-check 1 2 3", "backup 1", "begin-upgrade", "rootfs 1 2 3 4 5", "pull-images 1 2 3 4 5"],
    ...[1, 2, 3].map((number) => `upgrade-control-plane ${number}`),
    ...[1, 2, 3, 4, 5].flatMap((number) => [`drain ${number}`, `upgrade-node ${number}`]),
    "end-upgrade",
  ]);
});

test.each([
  ["2", ["4 5", "6 7", "8"]],
  ["60%", ["4 5 6", "7 8"]],
  ["1%", ["4", "5", "6", "7", "8"]],
])("maxUnavailable %s gives the batches %j", (maxUnavailable, batches) => {
  const hosts = [...masters(1), ...workers(4, 5, 6, 7, 8)];
  const { plan } = moving(NEXT, hosts).plan(hosts, { policy: { maxUnavailable } });
  expect(only(plan, /^drain/)).toEqual(["1", ...batches].map((batch) => `drain ${batch}`));
});

test.each([
  ["the same image", {}, [], []],
  ["other apps only", { imageDigest: "sha256:2" }, [], []],
  ["other programs", { imageDigest: "sha256:2", nodeFiles: "2" }, [], [1, 2, 3, 4, 5]],
  ["a kubelet setting", documents("KubeletConfiguration", { maxPods: 9 }), [], [1, 2, 3, 4, 5]],
  [
    "a control plane setting",
    documents("ClusterConfiguration", { scheduler: { extraArgs: { v: "2" } } }),
    [1, 2, 3],
    [],
  ],
  [
    "a kubelet flag of masters",
    documents("InitConfiguration", { nodeRegistration: { kubeletExtraArgs: { v: "2" } } }),
    [],
    [1, 2, 3],
  ],
])("%s disturbs only what differs", (_, changes, controlPlanes, nodes) => {
  const model = moving(changes);
  expect(only(model.apply(USUAL), /^upgrade-(control|node)/)).toEqual([
    ...controlPlanes.map((number) => `upgrade-control-plane ${number}`),
    ...nodes.map((number) => `upgrade-node ${number}`),
  ]);
  expect(model.plan(USUAL).plan.stages).toEqual([]);
});

const version = (kubernetesVersion) => ({ ...NEXT, kubernetesVersion });
test.each([
  ["an older minor version", version("v1.33.9"), {}, {}, "DOWNGRADE"],
  ["a rollback to an older minor version", version("v1.33.9"), {}, { workflow: "rollback" }, "DOWNGRADE"],
  ["an older patch release", version("v1.34.1"), {}, {}, "DOWNGRADE"],
  ["a rollback to an older patch release", version("v1.34.1"), {}, { workflow: "rollback" }, undefined],
  ["a rollback to a newer version", NEXT, {}, { workflow: "rollback" }, "NOT_A_ROLLBACK"],
  ["a skipped minor version", version("v1.36.0"), {}, {}, "SKIPPED_MINOR"],
  ["a worker that is down", NEXT, { 4: { down: true } }, {}, "CLUSTER_UNHEALTHY"],
  ["a broken master", NEXT, { 2: { broken: ["kubelet"] } }, {}, "CLUSTER_UNHEALTHY"],
  ["an etcd too old for 3.6", NEXT, { 2: { facts: { etcdVersion: "3.5.16-0" } } }, {}, "ETCD_TOO_OLD"],
  ["another container runtime", { ...NEXT, containerRuntime: "docker" }, {}, {}, "SETTING_FIXED"],
  [
    "another pod range",
    documents("ClusterConfiguration", { networking: { podSubnet: "10.1.0.0/16" } }),
    {},
    {},
    "SETTING_FIXED",
  ],
])("the verdict on %s", (_, changes, machines, request, code) => {
  const model = moving(changes);
  for (const [number, state] of Object.entries(machines)) Object.assign(model.machine(at(number)), state);
  expect(verdictOf(() => model.plan(USUAL, request))).toEqual(code && ["REFUSED", code]);
});

test("a node that failed its gate is excused from the health check, and goes first", () => {
  const model = moving(NEXT);
  model.apply(USUAL);
  model.nodes.get(at(4)).kubeletVersion = "v1.34.3";
  Object.assign(model.nodes.get(at(5)), { inTurn: true, inKubeletTurn: true });
  model.machine(at(5)).broken = ["kubelet"];
  expect(only(model.plan(USUAL).plan, /^(drain|kubelet)/)).toEqual(["drain 5", "drain 4"]);
});

function cutOff(model, phase, hosts = USUAL) {
  const draft = model.plan(hosts);
  const phases = draft.plan.stages.flatMap((stage) => (stage.hosts.length ? stage.hosts : [""]).map(() => stage.phase));
  expect(phases).toContain(phase);
  model.run(draft, phases.indexOf(phase));
}

test("a master that a bad kubelet setting broke gets its kubelet back before anything waits for it", () => {
  const model = moving(documents("KubeletConfiguration", { maxPods: -1 }));
  cutOff(model, "node-gate");
  model.machine(at(1)).broken = ["kubelet"];
  Object.assign(model.recipe, documents("ClusterConfiguration", { scheduler: { extraArgs: { v: "2" } } }));
  expect(only(model.plan(USUAL).plan, /^upgrade-(control|node)/).slice(0, 2)).toEqual([
    "upgrade-node 1",
    "upgrade-control-plane 1",
  ]);
});

test.each([
  ["registry-files", ["backup 1", "registry-files 1 2 3"]],
  ["control-plane-gate", []],
  ["drain", []],
])("cut off before %s, the next run repeats %j", (phase, steps) => {
  const model = moving(NEXT);
  cutOff(model, phase);
  expect(only(model.plan(USUAL).plan, /^(backup|registry-files)/)).toEqual(steps);
});

test("the backup is left on a master that stays, and a leaving worker holds no turn up", () => {
  const { plan } = moving(NEXT).plan([...masters(2, 3), ...workers(4)]);
  expect([only(plan, /^backup/), plan.inputs.bystanders]).toEqual([["backup 2"], at(5)]);
});

test("an adopted cluster is given neither the proxy's names nor the image's apps", () => {
  const model = installed();
  model.machine(at(1)).apiNames = ["kubernetes"];
  model.recipe.apps = [{ name: "flannel", key: "base/flannel", digest: "1" }];
  expect(changesOf(model.plan(USUAL).plan)).toEqual(["renew-certificates 1", "launch-app"]);
  model.state.adopted = true;
  expect(model.plan(USUAL).plan.changes).toEqual([]);
});

test("the plan names the settings that change, and what a drain will force", () => {
  const model = moving(documents("KubeletConfiguration", { maxPods: 9, logging: { verbosity: 2 } }));
  const { changes } = model.plan(USUAL, { policy: { drain: { timeoutSeconds: 300, force: ["delete-pods"] } } }).plan;
  expect(changes.slice(0, 2).map(({ detail }) => detail)).toEqual([
    "KubeletConfiguration: maxPods, logging.verbosity",
    "drain, with delete-pods after 5m; new files or settings",
  ]);
});

test("apply does not take a half-adopted host for one that has half joined", () => {
  const model = installed();
  Object.assign(model.machine(at(6)), { owner: model.machine(at(1)).owner, foreign: true, facts: { adopting: true } });
  expect(verdictOf(() => model.plan([...USUAL, ...workers(6)]))).toEqual(["REFUSED", "FOREIGN_CLUSTER"]);
});

test("a spare joins after the control plane and before the first drain, and stays on record", () => {
  const model = moving(NEXT, [...USUAL, SPARE]);
  expect(model.nodes.has(at(9))).toBe(false);
  expect(
    only(model.apply([...USUAL, SPARE]), /^(upgrade-control-plane 3|join|drain [159]|end-upgrade|release)/),
  ).toEqual([
    ...["upgrade-control-plane 3", "join-worker 9", "drain 1", "drain 5", "end-upgrade", "drain 9", "release-host 9"],
  ]);
  expect([model.nodes.has(at(9)), model.recorded.at(-1)]).toEqual([false, SPARE]);
});

test("a spare is proved before the first drain, and can be rolled back until then", () => {
  const plan = moving(NEXT, [...USUAL, SPARE]).apply([...USUAL, SPARE]);
  expect(only(plan, /^(join|prove-network 9|drain 1)/)).toEqual(["join-worker 9", "prove-network 9", "drain 1"]);
  const commits = plan.stages.filter(({ commits }) => commits);
  expect(commits).toMatchObject([{ phase: "prove-network", hosts: [at(9)], inputs: { peers: "h9,h1,h4,h5" } }]);
  expect(plan.revertibleHosts).toEqual([at(9)]);
});

test("surge up finishes a proof that a spare still owes, and leaves the members' proofs to apply", () => {
  const model = installed();
  const request = { workflow: "surge-up", exact: false, listed: [] };
  const draft = model.plan([...USUAL, SPARE], request);
  model.run(draft, draft.plan.stages.length - 1);
  model.nodes.get(at(4)).unproved = true;
  expect(only(model.apply([...USUAL, SPARE], request), /./)).toEqual(["prove-network 9"]);
  expect(model.plan([...USUAL, SPARE], request).plan.stages).toEqual([]);
});

test("with the proof waived, a spare stays once it has joined", () => {
  const request = { workflow: "surge-up", exact: false, listed: [], waivedChecks: ["pod-network"] };
  const { stages } = installed().plan([...USUAL, SPARE], request).plan;
  expect(stages.filter(({ commits }) => commits).map(({ phase }) => phase)).toEqual(["join-worker"]);
});

test("a spare that is down stops the upgrade, unless the user chose to go on", () => {
  const model = moving(NEXT);
  model.machine(at(9)).down = true;
  expect(verdictOf(() => model.plan([...USUAL, SPARE]))).toEqual(["REFUSED", "HOST_UNREACHABLE"]);
  const { plan } = model.plan([...USUAL, SPARE], { policy: { surge: { onTimeout: "continue" } } });
  expect([plan.warnings, only(plan, / 9$/)]).toMatchObject([[{ code: "SURGE_SKIPPED" }], []]);
});

test("what is held is released even if surge is now off", () => {
  const model = installed();
  model.apply([...USUAL, SPARE], { workflow: "surge-up", exact: false, listed: [] });
  Object.assign(model.recipe, NEXT);
  model.survey = { provider: "openshift", sources: [], extras: [{ name: "a-upgrade" }] };
  const { plan } = model.plan([...USUAL, SPARE], { policy: { surge: { provider: "none" } } });
  expect(changesOf(plan).slice(-2)).toEqual(["surge-down 9", "surge-down"]);
});

test("machines are reserved before anything changes", () => {
  const model = moving(NEXT);
  model.survey = { provider: "openshift", sources: ["a"], extras: [] };
  const { plan } = model.plan(USUAL, { policy: { surge: { provider: "openshift" } } });
  expect(only(plan, /machines|-upgrade|capacity/)).toEqual([
    "reserve-machines",
    "begin-upgrade",
    "end-upgrade",
    "check-capacity",
    "release-machines",
  ]);
});

test("wherever it is cut off, the next plan finishes it, keeps the skew and repeats no finished node", () => {
  const property = fc.property(
    fc.array(fc.nat(90), { maxLength: 3 }),
    fc.integer({ min: 1, max: 3 }),
    fc.boolean(),
    (cuts, size, borrows) => {
      const hosts = borrows ? [...USUAL, SPARE] : USUAL;
      const model = moving(NEXT);
      const request = { policy: { maxUnavailable: String(size) } };
      for (const cut of [...cuts, undefined]) {
        const nodes = () => [...model.nodes.values()];
        const finished = nodes().filter(
          ({ kubeletVersion, inTurn, address }) => kubeletVersion === "v1.35.0" && !inTurn && address !== at(9),
        );
        const draft = model.plan(hosts, request);
        const touched = draft.plan.stages
          .filter(({ phase }) => /^(drain|upgrade-node)$/.test(phase))
          .flatMap((stage) => stage.hosts);
        expect(finished.filter(({ address }) => touched.includes(address))).toEqual([]);
        model.run(draft, cut);
        const oldest = [1, 2, 3].map((number) => model.machine(at(number)).apiServerVersion).sort(compareVersions)[0];
        expect(nodes().filter(({ kubeletVersion }) => compareVersions(kubeletVersion, oldest) > 0)).toEqual([]);
      }
      if (model.machine(at(9)).owner) model.apply(hosts, { workflow: "surge-down", exact: false, listed: [] });
      expect([...model.nodes.values()].map(({ kubeletVersion }) => kubeletVersion)).toEqual(Array(5).fill("v1.35.0"));
      expect(model.plan(hosts).plan.stages).toEqual([]);
    },
  );
  fc.assert(property, { seed: 20_261_225, numRuns: 150 });
});
