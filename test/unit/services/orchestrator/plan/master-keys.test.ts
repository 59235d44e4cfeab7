// The real planner and the real steps, on masters that are a model: a key file, and the keys that the API server loaded.
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { encryptionFileOf } from "../../../../../lib/backup/master-files.js";
import { encryptionFlagIn } from "../../../../../lib/cluster/encryption-at-rest.js";
import { newKey, parseKeyFile, renderKeyFile } from "../../../../../lib/cluster/key-file.js";
import { documentOf } from "../../../../../lib/cluster/kubeadm-settings.js";
import { KEY_FILE, usesKeyFile } from "../../../../../lib/cluster/master-keys.js";
import * as steps from "../../../../../services/kube/encryption/key-steps.js";
import { keyProblems } from "../../../../../services/orchestrator/cluster/key-problems.js";
import { withProfile } from "../../../../../services/orchestrator/cluster/recipe/with-profile.js";
import { settleProfile } from "../../../../../services/orchestrator/cluster/settle-profile.js";
import { draftPlan } from "../../../../../services/orchestrator/engine/make-plan.js";
import { at, ModelCluster, masters, workers } from "./model-cluster.js";

vi.mock("../../../../../services/kube/rollout/health.js", () => ({ requireHealthAfter: async () => undefined }));
vi.mock("../../../../../services/kube/cluster/nodes.js", () => ({ listNodes: async (api) => [...api.nodes.values()] }));
vi.mock("../../../../../services/kube/encryption/rewrite-secrets.js", () => ({
  rewriteEverySecret: async (_step, api) => api.rewrite(),
}));
vi.mock("../../../../../services/kube/encryption/survey-encryption.js", () => ({
  countObjects: async (gateway) => gateway.count(),
}));

const HANDLERS = {
  "share-keys": steps.shareKeys,
  "load-keys": steps.loadKeys,
  "switch-key": steps.switchKey,
  "rewrite-secrets": steps.rewriteSecrets,
  "drop-old-keys": steps.dropOldKeys,
};
const ROTATE = { workflow: "rotate-key" };
const namesIn = (text) => parseKeyFile(text).map(({ name }) => name);
const flagOf = (source) => encryptionFlagIn(documentOf(source, "ClusterConfiguration"));

class Killed extends Error {}

class KeyedCluster extends ModelCluster {
  /** The keys that Secrets in etcd are under. */
  stored = new Set();
  effectsLeft = Number.POSITIVE_INFINITY;
  isDamaged = false;

  constructor(profile, listed) {
    super();
    this.recipe = withProfile(this.recipe, profile);
    this.listed = listed;
    this.apply(listed);
  }

  /** By default etcd's check passes, so that the order of the steps alone must keep every Secret readable. */
  gateway = { count: () => [{ key: `secretbox:${namesIn(this.servers[0].text)[0]}`, count: 1 }] };

  get servers() {
    return [...this.etcd].map((address) => this.machine(address));
  }

  join(address, master) {
    const donor = this.servers.find(({ down }) => !down);
    super.join(address, master);
    if (!master) return;
    const isUsed = flagOf(this.state ?? this.recipe) === KEY_FILE;
    const text = donor?.text ?? (isUsed ? renderKeyFile([newKey(1)]) : "");
    this.restart(Object.assign(this.machine(address), { text, isUsed, awaitsRestart: false }));
  }

  restart(server) {
    server.loaded = server.isUsed ? namesIn(server.text) : ["identity"];
  }

  keysOf({ text, isUsed, awaitsRestart, isEdited = false }) {
    return { names: isEdited ? [] : namesIn(text), isEdited, isUnused: !isUsed, awaitsRestart };
  }

  observeHost(address) {
    const [seen, machine] = [super.observeHost(address), this.machine(address)];
    return seen.facts && machine.master ? { facts: { ...seen.facts, keys: this.keysOf(machine) } } : seen;
  }

  observeCluster() {
    const live = super.observeCluster();
    const { apiServer } = documentOf(this.state ?? this.recipe, "ClusterConfiguration");
    return { ...live, clusterConfiguration: JSON.stringify({ ...JSON.parse(live.clusterConfiguration), apiServer }) };
  }

  plan(listed, more) {
    const task = this.task(listed, more);
    return draftPlan(task, this.observe(task));
  }

  get problems() {
    return keyProblems("c", this.observe(this.task(this.listed))).map(({ code, host }) => `${code} ${host}`.trim());
  }

  rewrite() {
    this.stored = new Set([this.servers[0].loaded[0]]);
    this.afterEffect();
  }

  /** Any API server may store a Secret now, or restart with its file, be it one that is down. All must read them all. */
  afterEffect() {
    const views = this.servers.flatMap(({ loaded, isUsed, text }) =>
      isUsed && text ? [loaded, namesIn(text)] : [loaded],
    );
    for (const [writeKey] of views) this.stored.add(writeKey);
    for (const keys of this.isDamaged ? [] : views) expect(keys).toEqual(expect.arrayContaining([...this.stored]));
    if (--this.effectsLeft <= 0) throw new Killed();
  }

  stepFor({ topology, inputs }, host, plan) {
    const reach = ({ address }) => {
      if (this.machine(address).down) throw new Killed();
      return this.machine(address);
    };
    const read = async (_script, target) => {
      const { names, isUnused, awaitsRestart } = this.keysOf(reach(target));
      const marks = [isUnused && "key-file-unused=yes", awaitsRestart && "key-file-awaits-restart=yes"];
      const lines = ["key-file=intact", ...names.map((name) => `key-name=${name}`), ...marks.filter(Boolean)];
      return `${lines.join("\n")}\0${reach(target).text}`;
    };
    const change = async ({ title, text }, options) => {
      const server = reach(options?.host ?? host);
      if (title === "restarting the API server") this.restart(server);
      else if (title === "noting the restart") server.awaitsRestart = false;
      else {
        server.text = /^content='(# [^']*)'/m.exec(text)[1];
        server.awaitsRestart ||= /^needs_restart='?true/m.test(text);
      }
      this.afterEffect();
    };
    const gateways = topology.gateways.map((address) => plan.hosts[address]);
    return { command: { gateways, inputs }, host, read, change, note: () => undefined };
  }

  /** Returns whether the plan ran to its end. */
  async carryOut(more, effects = Number.POSITIVE_INFINITY) {
    const { plan, hostsToRecord } = this.plan(this.listed, more);
    [this.effectsLeft, this.recorded] = [effects, hostsToRecord];
    try {
      for (const stage of plan.stages) {
        for (const host of stage.hosts.length > 0 ? stage.hosts.map((each) => plan.hosts[each]) : [undefined]) {
          if (HANDLERS[stage.phase]) await HANDLERS[stage.phase](this.stepFor(stage, host, plan), this);
          else this.step(stage, host, plan);
          if (stage.phase !== "upgrade-control-plane") continue;
          this.restart(Object.assign(this.machine(host.address), { isUsed: flagOf(this.state) === KEY_FILE }));
          this.afterEffect();
        }
      }
    } catch (error) {
      if (error instanceof Killed) return false;
      throw error;
    }
    this.recorded = this.listed;
    return true;
  }

  expectOneKey(serial) {
    const name = expect.stringMatching(`^key-${serial}-`);
    expect([...this.stored]).toEqual([name]);
    expect(new Set(this.servers.map(({ text }) => text)).size).toBe(1);
    expect(namesIn(this.servers[0].text)).toEqual([name]);
    expect([this.problems, this.plan(this.listed).plan.changes]).toEqual([[], []]);
  }
}

const cluster = (profile = "hardened", count = 3) =>
  new KeyedCluster(profile, [...masters(...[1, 2, 3].slice(0, count)), ...workers(9)]);
const refusal = (code) => expect.objectContaining({ problems: [expect.objectContaining({ code })] });

test("a rotation restarts each API server twice, and drops the old key last", async () => {
  const model = cluster("hardened", 2);
  const { stages } = model.plan(model.listed, ROTATE).plan;
  const loads = [1, 2].map((number) => `load-keys ${at(number)}`);
  expect(stages.map(({ phase, hosts }) => `${phase} ${hosts}`.trim())).toEqual(
    ["share-keys", loads, "switch-key", loads, "rewrite-secrets", "drop-old-keys"].flat(),
  );
  await model.carryOut(ROTATE);
  model.expectOneKey(2);
});

test("wherever a rotation is killed, and whatever befalls the masters then, every Secret stays readable", async () => {
  const mishap = fc.constantFrom("none", "join", "replace", "reboot", "lose-file", "outage");
  const kills = fc.array(fc.tuple(fc.integer({ min: 1, max: 12 }), mishap, fc.nat(2)), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(kills, async (events) => {
    const model = cluster();
    let next = 4;
    for (const [effects, event, index] of events) {
      await model.carryOut(ROTATE, effects);
      const address = [...model.etcd][index];
      const server = model.machine(address);
      if (event === "reboot" && server.text) model.restart(server);
      if (event === "lose-file" && model.servers.every(({ text }) => text)) server.text = "";
      if (event === "outage" || event === "replace") server.down = true;
      if (event === "outage") await model.carryOut();
      if (event === "replace" && model.servers.some(({ text, down }) => text && !down))
        model.listed = model.listed.filter((host) => host.address !== address);
      else server.down = false;
      if (event !== "join" && event !== "replace") continue;
      model.listed = [...model.listed, ...masters(next++)];
      await model.carryOut(event === "join" ? { workflow: "scale-up", exact: false } : { allowRemoval: true });
    }
    await model.carryOut();
    model.expectOneKey("\\d");
  });
  await fc.assert(property, { seed: 20_270_101, numRuns: 30 });
});

test("wherever turning encryption on is killed, no API server writes with a key that another lacks", async () => {
  for (let effects = 1, hasEnded = false; !hasEnded; effects++) {
    const model = cluster("none", 2);
    model.recipe = withProfile(model.recipe, "hardened");
    hasEnded = await model.carryOut({}, effects);
    await model.carryOut();
    model.expectOneKey(1);
  }
});

test("a master that has gone back to an old key is named, and what it wrote meanwhile is saved", async () => {
  const model = cluster();
  const { text } = model.machine(at(1));
  await model.carryOut(ROTATE);
  model.restart(Object.assign(model.machine(at(1)), { text }));
  model.isDamaged = true;
  expect(model.problems).toContain(`ENCRYPTION_KEYS_DIFFER ${at(1)}`);
  expect(model.plan(model.listed).plan.stages[1]).toMatchObject({ phase: "load-keys", hosts: [at(1)] });
  await model.carryOut();
  model.expectOneKey(2);
});

test("a plan that is resumed after a master has joined switches no key", async () => {
  const model = cluster("hardened", 2);
  const { plan } = model.plan(model.listed, ROTATE);
  await model.carryOut(ROTATE, 6);
  model.join(at(3), true);
  const stage = plan.stages.find(({ phase }) => phase === "switch-key");
  await expect(steps.switchKey(model.stepFor(stage, undefined, plan), model)).rejects.toThrow("does not cover");
});

test.each([
  ["a Secret under another key", [{ key: "identity", count: 1 }]],
  ["no Secret at all", []],
])("the old key stays if etcd has %s", async (_title, found) => {
  const model = cluster("hardened", 1);
  model.gateway.count = () => found;
  await expect(model.carryOut(ROTATE)).rejects.toThrow(refusal("SECRETS_NOT_REWRITTEN"));
  expect(namesIn(model.machine(at(1)).text)).toHaveLength(2);
});

test.each([
  ["MASTER_NEEDS_KEY", "hardened", [2], { down: true }],
  ["ENCRYPTION_FILE_EDITED", "hardened", [2], { isEdited: true }],
  ["ENCRYPTION_KEYS_DIFFER", "hardened", [2], { isUsed: false }],
  ["ENCRYPTION_KEY_LOST", "hardened", [1, 2, 3], { text: "" }],
  ["CLUSTER_UNHEALTHY", "hardened", [2], { broken: ["kubelet"] }],
  ["NO_KEY_TO_ROTATE", "none", [], {}],
])("a rotation is refused with %s, and apply touches no key", (code, profile, numbers, fault) => {
  const model = cluster(profile);
  for (const number of numbers) Object.assign(model.machine(at(number)), fault);
  expect(() => model.plan(model.listed, ROTATE)).toThrow(refusal(code));
  expect(model.plan(model.listed).plan.stages.filter(({ phase }) => HANDLERS[phase])).toEqual([]);
});

test("the flag outlasts the profile, and gives way to the file's own and to an adopted cluster's", () => {
  const settled = (model, profile, observe = (observed) => observed) => {
    const task = model.task(model.listed);
    const desired = { ...task.terms, spec: { ...task.terms.spec, security: { profile } } };
    return flagOf(settleProfile(desired, observe(model.observe(task)), { mayRollOut: true }).recipe);
  };
  const own = JSON.stringify({ apiServer: { extraArgs: { "encryption-provider-config": "/own.yaml" } } });
  const [plain, encrypted] = [cluster("none", 1), cluster("hardened", 1)];
  expect([settled(plain, "none"), settled(plain, "restricted")]).toEqual(["", KEY_FILE]);
  expect(settled(encrypted, "none")).toBe(KEY_FILE);
  expect(settled(encrypted, "none", (observed) => ({ ...observed, live: undefined }))).toBe(KEY_FILE);
  const adopted = (observed) => ({ ...observed, live: { ...observed.live, clusterConfiguration: own } });
  expect(settled(plain, "hardened", adopted)).toBe("");
  plain.recipe = { ...plain.recipe, kubeadmDocuments: { ClusterConfiguration: own } };
  expect([settled(plain, "hardened"), usesKeyFile(JSON.parse(own))]).toEqual(["/own.yaml", false]);
});

test("a snapshot from before this master's turn in the rollout has the keys among the master's files", () => {
  const clusterConfiguration = `apiServer: {extraArgs: {encryption-provider-config: ${KEY_FILE}}}`;
  const masterFiles = [{ files: [{ path: KEY_FILE, text: "keys" }] }];
  expect(encryptionFileOf({ clusterConfiguration, files: {}, masterFiles })).toEqual({ path: KEY_FILE, text: "keys" });
});
