import { describe, expect, test } from "vitest";
import { externalEtcdOf } from "../../../../../lib/cluster/external-etcd.js";
import { clusterSpecCodec, externalEtcdViewCodec, hostConfigCodec } from "../../../../../lib/contracts/codecs.js";
import { firewallRulesFor } from "../../../../../lib/hosts/firewall-rules.js";
import { wantedSettings } from "../../../../../lib/hosts/settings/wanted-settings.js";
import { describeCluster } from "../../../../../services/orchestrator/api/reports/describe-cluster.js";
import { impactOf } from "../../../../../services/orchestrator/planning/impact.js";
import { restrictedSpec } from "../../../../../services/orchestrator/planning/restricted-plan.js";
import { problemsOf, recipeOf, stream } from "../recipe/stand-in-image.js";
import { at, ModelCluster, masters, workers } from "./model-cluster.js";
import { changesOf, installed, phasesOf, scaleDown, stepsOf, verdictOf } from "./reading-plans.js";

const HOSTS = [...masters(1, 2), ...workers(4, 5)];
const FILES = { caFile: "/etc/etcd-client/ca.crt", certFile: "/etc/etcd-client/crt", keyFile: "/etc/etcd-client/key" };
const urlOf = (number) => `https://${at(number)}:2379`;
const documentsWith = (numbers, more = {}) => ({
  ClusterConfiguration: JSON.stringify({ etcd: { external: { endpoints: numbers.map(urlOf), ...FILES } }, ...more }),
});

/** The model's `etcd` holds the masters here, of which any one is enough. */
class ExternalCluster extends ModelCluster {
  /** Overrides what a master sees of an endpoint, and of etcd as a whole. */
  seenAs = (_master, _url) => ({});
  view = (_master) => ({});

  constructor(numbers = [21, 22, 23]) {
    super();
    Object.assign(this.recipe, { kubeadmDocuments: documentsWith(numbers), hasOptionalScripts: true });
  }

  observe(task) {
    const all = this.etcd;
    this.etcd = new Set([...all].filter((address) => this.isServing(address)));
    const observed = super.observe(task);
    this.etcd = all;
    const seen = [...observed.hosts.values()].filter(
      (host) => host.observation?.facts && host.spec.roles[0] === "master",
    );
    const viewOf = ({ address: master }) => {
      const healthy = { healthy: true, error: "", clusterId: "1" };
      const endpoints = externalEtcdOf(this.recipe)?.endpoints.map((url) => ({
        url,
        ...healthy,
        ...this.seenAs(master, url),
      }));
      return externalEtcdViewCodec.create({ master, endpoints, ...this.view(master) });
    };
    return { ...observed, externalEtcd: seen.map(viewOf) };
  }

  observeCluster() {
    const live = super.observeCluster();
    const saved = JSON.parse(this.state?.kubeadmDocuments.ClusterConfiguration ?? "{}");
    const apiServers = live.nodes
      .filter(({ controlPlane }) => controlPlane)
      .map(({ name: node }) => ({ node, etcdServers: urlOf(21), etcdServersOverrides: "", advertiseAddress: "" }));
    const clusterConfiguration = JSON.stringify({ ...JSON.parse(live.clusterConfiguration), ...saved });
    return { ...live, etcdMembers: [], apiServers, clusterConfiguration };
  }

  observeHost(address) {
    const observation = super.observeHost(address);
    if (observation.facts?.joined) observation.facts.usesExternalEtcd = true;
    return observation;
  }

  step(stage, planned, plan) {
    if (/etcd|backup|unpin/.test(stage.phase)) throw new Error(`${stage.phase} with an external etcd`);
    super.step(stage, planned, plan);
    if (/^(reset|delete-node|bar-node)$/.test(stage.phase)) this.etcd.delete(planned.address);
  }
}

function running(hosts = HOSTS, numbers = undefined) {
  const model = new ExternalCluster(numbers);
  model.apply(hosts);
  return model;
}

const DOWN = { healthy: false, error: "refused", clusterId: "" };
const downAt = (number) => (_master, url) => (url === urlOf(number) ? DOWN : {});
const codesOf = ({ warnings }) => warnings.map(({ code }) => code);
const newImage = (model) =>
  Object.assign(model.recipe, { imageDigest: "sha256:2", kubernetesVersion: "v1.34.4", nodeFiles: "2" });
const statusOf = (model) => {
  const task = model.task(HOSTS);
  const observed = model.observe(task);
  return describeCluster(task, observed, observed.live);
};

describe("an install", () => {
  test("needs no second apply, and its rollback removes no member", () => {
    const model = new ExternalCluster();
    expect(model.apply(HOSTS).rollback.map(({ phase }) => phase)).not.toContain("leave-etcd");
    expect(changesOf(model.plan(HOSTS).plan)).toEqual([]);
  });

  test("takes a host with the owner's etcd, unless the image's scripts might delete its data", () => {
    const model = new ExternalCluster([1]);
    model.machine(at(1)).facts = { kubernetesFiles: ["/var/lib/etcd/member"], listeningPorts: [2379, 2380, 2381] };
    expect(changesOf(model.plan(HOSTS).plan)).toContain("add-master 1");
    model.machine(at(1)).facts.listeningPorts.push(6443);
    expect(verdictOf(() => model.plan(HOSTS))).toEqual(["INPUT", "PORT_IN_USE"]);
    model.machine(at(1)).facts.listeningPorts = [];
    model.recipe.hasOptionalScripts = false;
    expect(verdictOf(() => model.plan(HOSTS))).toEqual(["REFUSED", "ETCD_ON_HOST"]);
  });

  test.each([
    ["an endpoint is down", { seenAs: downAt(22) }, ["INPUT", "ETCD_ENDPOINT_DOWN"]],
    [
      "one master is cut off",
      { seenAs: (master, url) => master === at(2) && downAt(21)(master, url) },
      ["INPUT", "ETCD_UNREACHABLE"],
    ],
    [
      "a file is missing",
      { view: (master) => master === at(2) && { missingFiles: ["/k"], endpoints: [] } },
      ["INPUT", "ETCD_FILE_MISSING"],
    ],
    [
      "etcd is too old",
      { seenAs: (_, url) => url === urlOf(21) && { status: { version: "3.4.30" } } },
      ["INPUT", "ETCD_TOO_OLD"],
    ],
    ["the endpoints are of two etcds", { seenAs: (_, url) => ({ clusterId: url }) }, ["REFUSED", "ETCD_DIFFERS"]],
    ["etcd holds a cluster", { view: () => ({ hasData: true }) }, ["REFUSED", "ETCD_IN_USE"]],
    [
      "another install has begun",
      { view: () => ({ hasData: true, interruptedInstall: "other" }) },
      ["REFUSED", "ETCD_IN_USE"],
    ],
  ])("is refused if %s", (_, faults, verdict) => {
    expect(verdictOf(() => Object.assign(new ExternalCluster(), faults).plan(HOSTS))).toEqual(verdict);
  });

  test("may waive the endpoints, but never another cluster's data", () => {
    const model = Object.assign(new ExternalCluster(), { seenAs: downAt(22) });
    expect(codesOf(model.plan(HOSTS, { waivedChecks: ["etcd"] }).plan)).toEqual(["ETCD_ENDPOINT_DOWN"]);
    model.view = () => ({ hasData: true });
    expect(verdictOf(() => model.plan(HOSTS, { waivedChecks: ["etcd"] }))).toEqual(["REFUSED", "ETCD_IN_USE"]);
  });

  test("says that it deletes what its own interrupted init has left", () => {
    const model = new ExternalCluster();
    const { clusterId } = model.plan(HOSTS).plan;
    model.view = () => ({ hasData: true, interruptedInstall: clusterId });
    expect(codesOf(model.plan(HOSTS).plan)).toEqual(["ETCD_LEFTOVERS"]);
  });

  test("gives etcd's credentials to masters alone, and opens none of etcd's ports", () => {
    const { recipe } = new ExternalCluster();
    const files = [FILES.keyFile, "/etc/motd"].map((path) => ({ path, content: "text", mode: "0600" }));
    recipe.hostConfig = hostConfigCodec.create({ files });
    const settingsOf = (host) => wantedSettings(recipe, host).map(({ name, restarts }) => [name, ...restarts]);
    expect(settingsOf(masters(9)[0])).toEqual([[FILES.keyFile, "kube-apiserver"], ["/etc/motd"]]);
    expect(settingsOf(workers(4)[0])).toEqual([["/etc/motd"]]);
    const network = {
      members: [],
      masters: [],
      podRanges: [],
      serviceRanges: [],
      nodePorts: "1-2",
      secondAddresses: {},
    };
    expect(firewallRulesFor(recipe, network, masters(1)[0]).fromMasters.tcp).toEqual([]);
  });
});

describe("scaling", () => {
  test("replaces a dead first master of two, though its endpoint is down with it", () => {
    const model = running(HOSTS, [1, 2, 23]);
    model.machine(at(1)).down = true;
    model.seenAs = downAt(1);
    const hosts = [...masters(2, 3), ...workers(4, 5)];
    const plan = model.apply(hosts, { allowRemoval: true });
    expect(changesOf(plan)).toEqual(expect.arrayContaining(["remove-master 1", "add-master 3"]));
    expect(codesOf(plan)).toEqual(expect.arrayContaining(["ETCD_ENDPOINT_DOWN", "MASTER_KEEPS_ETCD_ACCESS"]));
    expect(changesOf(model.plan(hosts).plan)).toEqual([]);
  });

  test("resets a live master only after every drain, and after a second look at the others", () => {
    const plan = running().apply(HOSTS, { ...scaleDown(1, true), listed: [] });
    expect(phasesOf(plan, 1).slice(0, 4)).toEqual(["safety-check", "drain", "safety-check", "reset"]);
    expect(plan.stages.findLast(({ phase }) => phase === "safety-check").waitFor).toEqual(["drain"]);
  });

  test("never wipes the last master that works", () => {
    const model = running();
    model.machine(at(2)).down = true;
    const request = { ...scaleDown(1, true), listed: [] };
    expect(verdictOf(() => model.plan(HOSTS, request))).toEqual(["REFUSED", "LAST_MASTER"]);
    model.machine(at(1)).broken = ["node-files"];
    expect(verdictOf(() => model.plan(HOSTS))).toEqual(["REFUSED", "LAST_MASTER"]);
  });

  test("refuses a new master that does not reach etcd, and lets a worker join beside a master that does not", () => {
    const model = running();
    model.seenAs = (master, url) => master !== at(1) && downAt(21)(master, url);
    expect(verdictOf(() => model.plan([...HOSTS, ...masters(3)]))).toEqual(["INPUT", "ETCD_UNREACHABLE"]);
    expect(codesOf(model.plan([...HOSTS, ...workers(6)]).plan)).toEqual(["ETCD_UNREACHABLE"]);
  });
});

describe("a rollout", () => {
  test("of another image takes no backup and says so, and two masters keep the API up", () => {
    const model = running();
    newImage(model);
    const plan = model.apply(HOSTS);
    expect(stepsOf(plan)).toEqual(expect.arrayContaining(["upgrade-check 1 2", "upgrade-control-plane 2"]));
    expect(codesOf(plan)).toEqual(["NO_BACKUP"]);
    expect(impactOf(plan, model.recipe).apiOutage).toBe("");
  });

  test("does not start while an endpoint is down, unless it drops that endpoint", () => {
    const model = Object.assign(running(), { seenAs: downAt(23) });
    newImage(model);
    expect(verdictOf(() => model.plan(HOSTS))).toEqual(["REFUSED", "ETCD_ENDPOINT_DOWN"]);
    model.recipe.kubeadmDocuments = documentsWith([21, 22, 24]);
    model.view = () => ({ clusterIdInUse: "1" });
    expect(changesOf(model.plan(HOSTS).plan)).toContain("update-settings");
  });

  test("never points the API servers at another etcd, or at other keys", () => {
    const model = running();
    model.recipe.kubeadmDocuments = documentsWith([21, 22, 23], { apiServer: { extraArgs: { "etcd-prefix": "/b" } } });
    expect(verdictOf(() => model.plan(HOSTS))).toEqual(["REFUSED", "SETTING_FIXED"]);
    model.recipe.kubeadmDocuments = documentsWith([31]);
    model.view = () => ({ clusterIdInUse: "2" });
    expect(verdictOf(() => model.plan(HOSTS))).toEqual(["REFUSED", "ETCD_DIFFERS"]);
  });

  test("never changes between a local and an external etcd", () => {
    const [local, external] = [installed(HOSTS), running()];
    local.recipe.kubeadmDocuments = documentsWith([21]);
    external.recipe.kubeadmDocuments = {};
    for (const model of [local, external])
      for (const workflow of ["apply", "repair"])
        expect(verdictOf(() => model.plan(HOSTS, { workflow }))).toEqual(["REFUSED", "SETTING_FIXED"]);
    expect(codesOf(external.plan(HOSTS, { workflow: "delete" }).plan)).toEqual(["ETCD_DATA_STAYS"]);
  });
});

test("new credentials that etcd refuses are not given to the masters", () => {
  const model = Object.assign(running(HOSTS, [21]), { seenAs: downAt(21) });
  model.recipe.hostConfig = { files: [{ path: FILES.certFile, content: "expired" }] };
  expect(verdictOf(() => model.plan(HOSTS))).toEqual(["INPUT", "ETCD_ENDPOINT_DOWN"]);
});

test("restore and defrag are refused", () => {
  const model = running();
  for (const request of [model.backup(), { workflow: "etcd-defrag" }])
    expect(verdictOf(() => model.plan(HOSTS, request))).toEqual(["INPUT", "NEEDS_LOCAL_ETCD"]);
});

test("maintenance takes workers one at a time if they have members of etcd", () => {
  const request = { workflow: "maintain", maintenance: { script: "", reboot: true }, policy: { maxUnavailable: "2" } };
  const rebootsWith = (numbers) =>
    stepsOf(running(HOSTS, numbers).plan(HOSTS, request).plan).filter((step) => /^reboot [45]/.test(step));
  expect(rebootsWith([21, 22, 23])).toEqual(["reboot 4 5"]);
  expect(rebootsWith([4, 5, 23])).toEqual(["reboot 4", "reboot 5"]);
});

test("status names an endpoint that is down once, and an alarm", () => {
  const model = running();
  expect(statusOf(model).problems).toEqual([]);
  model.seenAs = (_, url) => ({ [urlOf(22)]: DOWN, [urlOf(23)]: { status: { alarms: ["NOSPACE"] } } })[url];
  const { problems, etcdEndpoints } = statusOf(model);
  expect(problems.map(({ code }) => code)).toEqual(["ETCD_ENDPOINT_DOWN", "ETCD_NO_SPACE"]);
  expect(etcdEndpoints.map(({ healthy }) => healthy)).toEqual([true, false, true]);
});

test("etcd.external replaces the image's etcd.local, and is refused on k0s", async () => {
  const etcd = { external: { endpoints: [urlOf(21)] } };
  const documents = [{ kind: "ClusterConfiguration", etcd }];
  const files = {
    "etc/kubeadm.yml": stream({ kind: "ClusterConfiguration", etcd: { local: { imageTag: "3.5.0-0" } } }),
  };
  expect(JSON.parse((await recipeOf({ documents, files })).kubeadmDocuments.ClusterConfiguration).etcd).toEqual(etcd);
  const labels = { "cluster.alpha.sealer.io/cluster-runtime-type": "k0s" };
  expect(await problemsOf({ documents, labels })).toContainEqual(expect.objectContaining({ code: "NOT_FOR_K0S" }));
});

test("the role plan cannot have the masters call other endpoints", () => {
  const { recipe } = new ExternalCluster();
  const specWith = (more) => clusterSpecCodec.create({ name: "c", kubeadmDocuments: recipe.kubeadmDocuments, ...more });
  const planned = (more) => restrictedSpec(specWith(more), { spec: specWith({}), recipe }, undefined).spec;
  const harmless = { kubeadmDocuments: documentsWith([21, 22, 23], { clusterName: "other" }) };
  expect(planned(harmless)).toMatchObject(harmless);
  const redirecting = { kubeadmDocuments: documentsWith([99]), hostAliases: [{ address: at(99), names: ["etcd"] }] };
  expect(planned(redirecting)).toMatchObject({ kubeadmDocuments: recipe.kubeadmDocuments, hostAliases: [] });
});
