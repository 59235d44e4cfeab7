import { expect, test } from "vitest";
import { ADDON_NEEDS } from "../../../../../lib/cluster/addons.js";
import { apiSettingsCodec, appLaunchCodec, installedAppCodec } from "../../../../../lib/contracts/codecs.js";
import { firewallRulesFor } from "../../../../../lib/hosts/firewall-rules.js";
import { modulesNeeded } from "../../../../../services/orchestrator/cluster/preflight/check-modules.js";
import { at, host, ModelCluster } from "./model-cluster.js";
import { installed, scaleDown, USUAL, verdictOf } from "./reading-plans.js";

const UPGRADE = { workflow: "upgrade", listed: [], exact: false };
const NETWORKS = ["flannel", "calico", "cilium", "weave"];

/** The part of a recipe that launches these apps. */
function launching(names: string[], settings = {}) {
  const addonOf = (name) => {
    const defaults = Object.entries(ADDON_NEEDS[name].settings).map(([key, { byDefault }]) => [key, byDefault]);
    return { name, version: "1", launched: true, settings: { ...Object.fromEntries(defaults), ...settings } };
  };
  return {
    apps: names.map((name) => appLaunchCodec.create({ name, key: `base/${name}`, digest: JSON.stringify(settings) })),
    addons: names.filter((name) => name in ADDON_NEEDS).map(addonOf),
    podNetworks: names.filter((name) => NETWORKS.includes(name)),
  };
}

function running(names: string[]) {
  const [model, recipe] = [installed(), launching(names)];
  Object.assign(model.recipe, recipe);
  model.state.addons = recipe.addons.map(({ name }) => name);
  const observe = model.observeCluster.bind(model);
  model.observeCluster = () => ({ ...observe(), apps: recipe.apps.map((app) => installedAppCodec.create(app)) });
  return model;
}

test.for([
  ["flannel traefik", "flannel traefik metallb", []],
  ["flannel shop", "flannel", []],
  ["weave shop", "weave", []],
  ["shop", "shop flannel", []],
  ["flannel traefik", "flannel", ["ADDON_MISSING"]],
  ["flannel", "calico", ["POD_NETWORK_CHANGED"]],
  ["flannel", "flannel calico", ["POD_NETWORK_CHANGED"]],
  ["flannel", "weave", ["POD_NETWORK_CHANGED"]],
  ["weave", "flannel", ["POD_NETWORK_CHANGED"]],
  ["calico", "cilium", ["POD_NETWORK_CHANGED", "ADDON_MISSING"]],
])("an upgrade from the apps %s to %s has the problems %j", ([before, after, codes]) => {
  const model = running(before.split(" "));
  Object.assign(model.recipe, { image: "k:2", imageDigest: "sha256:2" }, launching(after.split(" ")));
  for (const terms of [UPGRADE, {}])
    expect(verdictOf(() => model.plan(USUAL, terms))).toEqual(codes.length > 0 ? ["REFUSED", ...codes] : undefined);
});

test("an image may lack an add-on that is not installed, and an app that only has an add-on's name", () => {
  const [removed, own] = [running(["flannel"]), running(["flannel", "traefik"])];
  [removed.state.addons, own.state.addons] = [["traefik"], []];
  for (const model of [removed, own]) {
    Object.assign(model.recipe, { image: "k:2", imageDigest: "sha256:2" }, launching(["flannel"]));
    expect(verdictOf(() => model.plan(USUAL, UPGRADE))).toBeUndefined();
  }
});

const PORT_IN_USE = ["INPUT", "PORT_IN_USE"];
const INVALID = ["INPUT", "INVALID_ADDON_SETTING"];

test.for([
  ["a worker's port 80", "traefik", {}, [4, 80], PORT_IN_USE],
  ["a master's port 80", "traefik", {}, [1, 80], undefined],
  ["a master's port 80, once it runs there", "traefik", { OnMasters: "true" }, [1, 80], PORT_IN_USE],
  ["a port that it leaves alone", "traefik", { HttpPort: "0" }, [4, 80], undefined],
  ["MetalLB's own port", "metallb", {}, [1, 7946], PORT_IN_USE],
])("something listens on %s", ([, name, settings, [number, port], verdict]) => {
  for (const model of [new ModelCluster(), running([])]) {
    Object.assign(model.recipe, launching([name], settings));
    model.machine(at(number)).facts = { listeningPorts: [port] };
    expect(verdictOf(() => model.plan(USUAL))).toEqual(verdict);
  }
});

test("Traefik needs its ports on a master that is also a node", () => {
  const model = new ModelCluster();
  Object.assign(model.recipe, launching(["traefik"]));
  model.machine(at(1)).facts = { listeningPorts: [443] };
  expect(verdictOf(() => model.plan([host(1, "master", { roles: ["master", "node"] })]))).toEqual(PORT_IN_USE);
});

test("an installed add-on's own sockets do not stop a change of its settings", () => {
  const model = running(["metallb"]);
  model.machine(at(4)).facts = { listeningPorts: [7946] };
  Object.assign(model.recipe, launching(["metallb"], { OnMasters: "true" }));
  expect(model.plan(USUAL).plan.changes).toMatchObject([{ action: "launch-app" }]);
});

const HARDENED = { ClusterConfiguration: { apiServer: { extraVolumes: [{ name: "slipway-hardened" }] } } };
const RANGES = { ClusterConfiguration: { networking: { podSubnet: "10.1.0.0/16" } } };

test.for([
  ["traefik", { HttpPort: "443" }, {}, INVALID],
  ["traefik", { HttpPort: "10250" }, {}, INVALID],
  ["metrics-server", {}, {}, INVALID],
  ["metrics-server", { VerifyKubelets: "false" }, {}, undefined],
  ["metrics-server", {}, { KubeletConfiguration: { serverTLSBootstrap: true } }, undefined],
  ["metrics-server", {}, HARDENED, undefined],
  ["metrics-server", {}, { ...HARDENED, KubeletConfiguration: { tlsCertFile: "/own.crt" } }, INVALID],
  ["metallb", { Addresses: "192.0.2.6-192.0.2.9" }, RANGES, undefined],
  ["metallb", { Addresses: "192.0.2.5-192.0.2.9" }, {}, INVALID],
  ["metallb", { Addresses: "10.1.2.0/28" }, RANGES, INVALID],
  ["metallb", { Addresses: "10.0.0.0/8" }, RANGES, INVALID],
  ["metallb", { Addresses: "10.2.0.0/28" }, { KubeProxyConfiguration: { mode: "ipvs" } }, INVALID],
])("%s with the settings %j, in a cluster with %j", ([name, settings, documents, verdict]) => {
  const model = new ModelCluster();
  const kubeadmDocuments = Object.fromEntries(
    Object.entries(documents).map(([kind, it]) => [kind, JSON.stringify(it)]),
  );
  Object.assign(model.recipe, { kubeadmDocuments }, launching([name], settings));
  expect(verdictOf(() => model.plan(USUAL))).toEqual(verdict);
});

test("MetalLB may not hand out the API's virtual IP", () => {
  const model = new ModelCluster();
  Object.assign(model.recipe, launching(["metallb"], { Addresses: "192.0.2.96/28" }));
  model.recipe.api = apiSettingsCodec.create({ virtualIp: at(100) });
  expect(verdictOf(() => model.plan(USUAL))).toEqual(INVALID);
});

test("a host among MetalLB's addresses cannot join, but can leave", () => {
  const model = running(["metallb"]);
  model.recipe.addons[0].settings.Addresses = `${at(6)}/32`;
  const scaleUp = { workflow: "scale-up", exact: false };
  expect(verdictOf(() => model.plan([host(6, "node")], scaleUp))).toEqual(INVALID);
  model.recipe.addons[0].settings.Addresses = `${at(5)}/32`;
  expect(verdictOf(() => model.plan([], scaleDown(5, false)))).toBeUndefined();
});

test("the firewall and the check of modules know an add-on only while it is launched", () => {
  const { recipe } = new ModelCluster();
  const network = { members: [], masters: [], podRanges: [], serviceRanges: [], secondAddresses: {}, nodePorts: "1" };
  const needs = () => {
    const { fromMembers, fromAnyone } = firewallRulesFor(recipe, network, USUAL[4]);
    return [
      fromMembers.udp.includes("7946"),
      fromAnyone.udp.includes("7946"),
      modulesNeeded(recipe).includes("ip_set"),
    ];
  };
  Object.assign(recipe, launching(["calico", "metallb"]));
  expect(needs()).toEqual([true, false, true]);
  for (const addon of recipe.addons) addon.launched = false;
  expect(needs()).toEqual([false, false, false]);
});
