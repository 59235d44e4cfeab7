import { describe, expect, test } from "vitest";
import { firewallDigest, firewallRulesFor } from "../../../../../lib/hosts/firewall-rules.js";
import { settingsKeptFromImage } from "../../../../../lib/hosts/host-changes.js";
import { at, ModelCluster, masters, workers } from "./model-cluster.js";
import { changesOf, installed, phasesOf, scaleDown, stepsOf, verdictOf } from "./reading-plans.js";

const PAIR = [...masters(1), ...workers(4)];
const ENFORCING = { activeSettings: ["selinux"] };

/** Adds hosts' firewalls to the model, and fails any step that they would block. */
class FirewalledCluster extends ModelCluster {
  firewalls = new Map();
  rules = new Map();

  constructor(firewalled: number[]) {
    super({ port: 5000 });
    for (const number of firewalled) this.firewalls.set(at(number), number % 2 ? "firewalld" : "ufw");
  }

  observeHost(address) {
    const observation = super.observeHost(address);
    const [firewall, rules] = [this.firewalls.get(address), this.rules.get(address)];
    if (observation.facts && firewall) {
      const firewallRules = rules ? firewallDigest(this.recipe, rules) : "";
      observation.facts.defences = { firewalls: [firewall], runningFirewalls: [firewall], firewallRules };
    }
    return observation;
  }

  step(stage, planned, plan) {
    const [{ phase, inputs }, address] = [stage, planned?.address];
    const hadFirewall = this.nodes.get(address)?.record?.hasFirewall;
    super.step(stage, planned, plan);
    if (phase === "firewall")
      this.rules.set(address, firewallRulesFor(this.recipe, JSON.parse(inputs.network), planned));
    if (phase === "restore-defences") this.rules.delete(address);
    if (phase === "node-settings") this.nodes.get(address).record.hasFirewall = hadFirewall || this.rules.has(address);
    for (const member of this.nodes.keys()) {
      if (!this.firewalls.has(member) || this.machine(member).down || !this.rules.has(member)) continue;
      const { members, masters } = this.rules.get(member);
      expect(members, `${member} at ${phase}`).toEqual(expect.arrayContaining([...this.nodes.keys()]));
      if (this.etcd.has(member))
        expect(masters, `${member} at ${phase}`).toEqual(expect.arrayContaining([...this.etcd]));
    }
  }
}

function running(firewalled: number[], hosts = PAIR): FirewalledCluster {
  const model = new FirewalledCluster(firewalled);
  model.apply(hosts);
  return model;
}

describe("firewalls", () => {
  test("are opened and tried before anything is installed, and closed by a rollback", () => {
    const { plan } = new FirewalledCluster([1]).plan(PAIR);
    expect(stepsOf(plan).slice(0, 3)).toEqual(["preflight 1 4", "firewall 1", "check-ports 1 4"]);
    expect(stepsOf({ stages: plan.rollback }).slice(-2)).toEqual(["restore-defences 1", "release-host 1 4"]);
    expect(changesOf(plan)).toContain("open-ports 1");
  });

  test.each([1, 2, 3, 4, 5])("after any change of hosts, admit exactly the cluster's own (seed %i)", (seed) => {
    let state = seed;
    const chance = (): boolean => {
      state = (state * 48_271) % 2_147_483_647;
      return state % 7 < 4;
    };
    const model = new FirewalledCluster([1, 2, 3, 4, 5, 6].filter(chance));
    for (let round = 0; round < 6; round++) {
      const hosts = [...masters(1, ...[2, 3].filter(chance)), ...workers(...[4, 5, 6].filter(chance))];
      model.apply(hosts, { allowRemoval: true });
      const members = hosts.map(({ address }) => address);
      expect([...model.rules.keys()].sort()).toEqual(members.filter((address) => model.firewalls.has(address)));
      for (const [address, rules] of model.rules)
        expect(rules).toMatchObject({ members, masters: model.etcd.has(address) ? [...model.etcd].sort() : [] });
      expect(model.plan(hosts).plan.stages).toEqual([]);
    }
  });

  test("a scale-down updates the one worker that has a firewall, and only after a clean removal", () => {
    const model = running([4], [...PAIR, ...workers(5, 6)]);
    const { plan } = model.plan([], scaleDown(5, false));
    expect(changesOf(plan)).toEqual(["remove-worker 5", "open-ports 4"]);
    expect(plan.stages.at(-1)).toMatchObject({ phase: "firewall", hosts: [at(4)], needsCleanRun: true });
  });

  test("one that is turned on later is opened by the next apply, and kept up to date from then on", () => {
    const model = running([]);
    model.firewalls.set(at(4), "ufw");
    expect(stepsOf(model.apply(PAIR))).toEqual(["firewall 4", "node-settings 4"]);
    model.apply([...PAIR, ...workers(5)]);
    expect(model.rules.get(at(4)).members).toContain(at(5));
  });

  test("a restore admits its new master to the workers' firewalls, and leaves nothing to repair", () => {
    const model = running([2, 4]);
    const backup = model.backup();
    model.machines.delete(at(1));
    model.nodes.delete(at(1));
    model.recorded = [];
    const hosts = [...masters(2), ...workers(4)];
    const { plan } = model.plan(hosts, backup);
    expect(stepsOf(plan).slice(0, 3)).toEqual(["firewall 4", "preflight 2", "firewall 2"]);
    expect(JSON.parse(plan.stages[0].inputs.network)).toMatchObject({ members: [at(2), at(4)], masters: [at(2)] });
  });

  test("delete closes them, and KeepHostSettings keeps Slipway out of them", () => {
    const { plan } = running([4]).plan(PAIR, { workflow: "delete" });
    expect(phasesOf(plan, 4).slice(-2)).toEqual(["restore-defences", "release-host"]);
    expect(changesOf(plan)).toEqual(["delete 1", "delete 4", "close-ports 4"]);
    const keeping = new FirewalledCluster([1, 4]);
    keeping.recipe.env.KeepHostSettings = "firewalld";
    expect(stepsOf(keeping.plan(PAIR).plan)).toContain("firewall 4");
  });

  test("one that the image's init-kube.sh turns off is turned on again, after each half of a join and a repair", () => {
    const model = new FirewalledCluster([2, 4]);
    model.recipe.turnsFirewallOff = true;
    const hosts = [...masters(1, 2, 3), ...workers(4)];
    const expectTurnedOnAfter = (phase: string) => {
      const { stages } = model.plan(hosts).plan;
      const turnsOn = { phase: "firewall", inputs: { "firewalls-to-turn-on": "ufw" } };
      expect(stages[stages.findIndex((stage) => stage.phase === phase) + 1], phase).toMatchObject(turnsOn);
    };
    for (const phase of ["register-master", "join-master", "join-worker"]) expectTurnedOnAfter(phase);
    expect(model.plan(hosts).plan.warnings).toMatchObject([{ code: "IMAGE_CHANGES_HOSTS" }]);
    model.apply(hosts);
    model.machine(at(4)).facts = { brokenParts: ["kubelet"] };
    expectTurnedOnAfter("kubelet");
  });

  test.each([
    [{ "service-node-port-range": "20000-22767" }, "20000-22767"],
    [[{ name: "service-node-port-range", value: "8000+99" }], "8000-8099"],
    [null, "30000-32767"],
  ])("NodePorts follow the API server's flags %j", (extraArgs, range) => {
    const model = new FirewalledCluster([4]);
    model.recipe.kubeadmDocuments.ClusterConfiguration = JSON.stringify({ apiServer: { extraArgs } });
    model.apply(PAIR);
    expect(model.rules.get(at(4)).fromAnyone).toEqual({ tcp: [range], udp: [range] });
  });

  test("an image's script is kept from firewalld and SELinux, except in a stored plan that counts on it", () => {
    const { recipe } = new ModelCluster();
    expect(settingsKeptFromImage({ ...recipe, env: { KeepHostSettings: "swap" } })).toBe("swap,selinux,firewalld,ufw");
    expect(settingsKeptFromImage({ ...recipe, hostChanges: ["selinux", "firewalld", "swap"] })).toBe("ufw");
  });
});

describe("enforcing SELinux on a host that joins", () => {
  function outcome(model: ModelCluster, recipe: object): string[] {
    Object.assign(model.recipe, recipe);
    model.machine(at(4)).facts = ENFORCING;
    return verdictOf(() => model.plan(PAIR)) ?? stepsOf(model.plan(PAIR).plan).filter((step) => /selinux/.test(step));
  }
  const KEPT_BY_ENV = { env: { KeepHostSettings: "selinux" } };

  test.each([
    [{}, ["INPUT", "SELINUX_ENFORCING"]],
    [{ hostConfig: { selinux: "permissive" } }, ["selinux 4"]],
    [{ hostConfig: { selinux: "keep" } }, []],
    [KEPT_BY_ENV, []],
    [{ hostConfig: { selinux: "keep" }, turnsSelinuxOff: true }, ["INPUT", "SELINUX_NOT_KEPT"]],
  ])("a new cluster, with %j", (recipe, expected) => {
    expect(outcome(new ModelCluster(), recipe)).toEqual(expected);
  });

  test.each([
    [true, {}, ["INPUT", "SELINUX_ENFORCING"]],
    [false, {}, ["selinux 4"]],
    [false, KEPT_BY_ENV, []],
  ])("a cluster made since the setting exists (%s), with %j", (asksAboutSelinux, recipe, expected) => {
    const model = installed(masters(1));
    model.state.asksAboutSelinux = asksAboutSelinux;
    expect(outcome(model, recipe)).toEqual(expected);
  });

  test("a member is made permissive only if the file says so", () => {
    expect(outcome(installed(PAIR), {})).toEqual([]);
    expect(outcome(installed(PAIR), { hostConfig: { selinux: "permissive" } })).toEqual(["selinux 4"]);
  });
});
