import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { authorityId } from "../../../../../lib/cluster/authority.js";
import { createAuthority } from "../../../../../lib/cluster/issue-certificate.js";
import { observedAuthorityCodec } from "../../../../../lib/contracts/codecs.js";
import { draftPlan } from "../../../../../services/orchestrator/engine/make-plan.js";
import { authorityProblems } from "../../../../../services/orchestrator/planning/authority.js";
import { seeded } from "../../../../support/seeded.js";
import { at, ModelCluster, masters, workers } from "./model-cluster.js";
import { scaleDown, stepsOf, USUAL, verdictOf } from "./reading-plans.js";

const [FIRST, OWN] = [await createAuthority("first", "c"), await createAuthority("own", "c")];
const idOf = ({ certificate }) => authorityId(new X509Certificate(certificate));
const rotate = (rotation = {}) => ({
  ...{ workflow: "cert-rotate-ca", listed: [], exact: false },
  rotation: { stopAfter: "finish", keepsPods: false, ...rotation },
});
const RENEW = { workflow: "cert-renew", renewal: { names: [], lifetimeSeconds: 0 } };
const codesOf = (problems) => problems.map(({ code }) => code);

/** Adds to the model whom each node and the pods trust, and who signed each node's certificates. */
class RotatingCluster extends ModelCluster {
  podsTrust = [idOf(FIRST)];
  rotations = 0;
  clients = [];

  constructor() {
    super();
    this.apply(USUAL);
  }

  /** These plans have random CAs in them, so they are not pinned. */
  plan(listed, more) {
    const task = this.task(listed, more);
    return draftPlan(task, { ...this.observe(task), apiClients: this.clients });
  }

  get running() {
    return [...this.machines.values()].filter(({ joined, down }) => joined && !down);
  }

  join(address, master) {
    const source = this.running.find((each) => each.master)?.facts.authority;
    const { trusted = [idOf(FIRST)], firstFingerprint = "" } = source ?? {};
    super.join(address, master);
    const authority = observedAuthorityCodec.create({ trusted, firstFingerprint, hasKey: master });
    Object.assign(this.machine(address), { facts: { authority }, signedBy: trusted[0] });
  }

  observeHost(address) {
    const observation = super.observeHost(address);
    const ca = observation.facts?.certificates.find(({ name }) => name === "ca");
    if (ca) ca.fingerprint = this.fingerprint ?? new X509Certificate(FIRST.certificate).fingerprint256;
    return observation;
  }

  step(stage, planned, plan) {
    super.step(stage, planned, plan);
    const { phase, inputs, topology } = stage;
    const [name, machine] = [inputs["ca-stage"], planned && this.machine(planned.address)];
    const gateways = topology.gateways.map((address) => this.machine(address).facts?.authority);
    const firstFingerprint = new X509Certificate(FIRST.certificate).fingerprint256;
    if (phase === "prepare-ca") {
      const next = gateways.find((each) => each.next)?.next ?? `new ${++this.rotations}`;
      for (const each of gateways) Object.assign(each, { next, firstFingerprint });
    }
    if (phase === "switch-ca") {
      const { next, trusted } = gateways[0];
      const [signer, old] = [next || trusted[0], trusted.find((each) => each !== next)];
      const after = { trust: [old, signer], switch: [signer, old], finish: [signer] }[name];
      Object.assign(machine.facts.authority, { trusted: after, ownStage: name, ownStageFor: signer, firstFingerprint });
      if (name !== "trust" || !after.includes(machine.signedBy)) machine.signedBy = signer;
    }
    if (phase === "publish-ca") this.published = gateways[0].trusted;
    if (phase === "restart-api-clients") this.podsTrust = this.published;
    if (phase !== "end-ca-stage") return;
    const { authority } = machine.facts;
    if (name === "trust") authority.trusted = [authority.next, idOf(FIRST)];
    Object.assign(authority, name === "finish" ? { next: "", completedStage: "" } : { completedStage: name });
  }

  /** The numbers of the nodes that some master does not trust or is not trusted by, and whether the pods are cut off. */
  get cutOff() {
    const servers = this.running.filter(({ master }) => master);
    const trusts = (one, other) => one.facts.authority.trusted.includes(other.signedBy);
    const nodes = this.running.filter((node) => !servers.every((each) => trusts(node, each) && trusts(each, node)));
    const pods = servers.every(({ signedBy }) => this.podsTrust.includes(signedBy)) ? [] : ["pods"];
    return [...nodes.map(({ hostname }) => hostname), ...pods];
  }

  get problems() {
    return codesOf(authorityProblems("c", this.observe(this.task(USUAL))));
  }
}

test("each stage goes through the masters one at a time, then the workers, and the pods restart before the switch", () => {
  const { plan } = new RotatingCluster().plan(USUAL, rotate());
  const turns = ["switch-ca 1", "switch-ca 2", "switch-ca 3", "switch-ca 4 5"];
  expect(stepsOf(plan)).toEqual([
    ...["prepare-ca", ...turns, "publish-ca", "restart-api-clients", "end-ca-stage 1 2 3"],
    ...[...turns, "end-ca-stage 1 2 3"],
    ...[...turns, "publish-ca", "end-ca-stage 1 2 3"],
  ]);
  expect(plan.stages.filter(({ barrier, vital }) => !barrier || !vital)).toEqual([]);
  expect(plan.stages[4].atOnce).toBe(1);
  expect(codesOf(plan.warnings)).toEqual(["KUBECONFIGS_EXPIRE", "OLD_CA_DROPPED"]);
});

test("wherever it is stopped and planned anew, no node or pod is cut off, and one new CA is left", () => {
  const { below, pick } = seeded("rotate-ca");
  for (let round = 0; round < 12; round++) {
    const model = new RotatingCluster();
    let listed = USUAL;
    do {
      model.run(model.plan(listed, rotate({ stopAfter: pick(["trust", "switch", "finish"]) })), 1 + below(7));
      expect(model.cutOff).toEqual([]);
      if (listed !== USUAL || below(6) > 0) continue;
      listed = [...USUAL, ...workers(6)];
      model.apply(listed);
    } while (model.problems.length > 0);
    expect(new Set(model.running.map(({ facts }) => facts.authority.trusted.join()))).toEqual(new Set(["new 1"]));
    expect(model.published).toEqual(["new 1"]);
  }
});

test("a stage that is done is not run again, and status says that the rotation has not finished", () => {
  const model = new RotatingCluster();
  expect(model.apply(USUAL, rotate({ stopAfter: "trust" })).warnings).toEqual([]);
  expect(model.plan(USUAL, rotate({ stopAfter: "trust" })).plan.stages).toEqual([]);
  expect(model.problems).toEqual(["CA_ROTATION_UNFINISHED"]);
  expect(verdictOf(() => model.plan(USUAL, rotate({ given: OWN })))).toEqual(["REFUSED", "CA_ROTATION_UNFINISHED"]);
});

test("a worker that missed a stage catches up first, and one that missed them all is brought back by cert renew", () => {
  const model = new RotatingCluster();
  for (const number of [4, 5]) model.machine(at(number)).down = true;
  const { warnings } = model.apply(USUAL, rotate({ stopAfter: "trust" }));
  expect(warnings).toMatchObject([4, 5].map((number) => ({ code: "CA_MISSES_NODE", host: at(number) })));
  model.machine(at(4)).down = false;
  expect(stepsOf(model.apply(USUAL, rotate())).slice(0, 2)).toEqual(["switch-ca 4", "switch-ca 1"]);
  model.machine(at(5)).down = false;
  expect([model.cutOff, model.problems]).toEqual([["h5"], ["CA_OUTDATED"]]);
  model.apply(USUAL, RENEW);
  expect([model.cutOff, model.problems]).toEqual([[], []]);
});

test("a running worker that refuses the login stops every stage but trust", () => {
  const model = new RotatingCluster();
  model.machine(at(4)).refuses = true;
  expect(verdictOf(() => model.plan(USUAL, rotate()))).toEqual(["REFUSED", "CA_MISSES_NODE"]);
  expect(verdictOf(() => model.plan(USUAL, rotate({ stopAfter: "trust" })))).toBeUndefined();
});

test("a master that dies during a rotation stops it, can be removed, and is replaced only afterwards", () => {
  const model = new RotatingCluster();
  model.apply(USUAL, rotate({ stopAfter: "trust" }));
  model.machine(at(1)).down = true;
  expect(verdictOf(() => model.plan(USUAL, rotate()))).toEqual(["REFUSED", "CA_MISSES_NODE"]);
  model.apply([], scaleDown(1, true));
  const replaced = [...masters(2, 3, 6), ...workers(4, 5)];
  expect(verdictOf(() => model.plan(replaced))).toEqual(["REFUSED", "CA_ROTATION_UNFINISHED"]);
  model.apply([], rotate());
  model.apply(replaced);
  expect(model.cutOff).toEqual([]);
});

test("an upgrade is refused during a rotation, and a rotation during an upgrade", () => {
  const [rotating, upgrading] = [new RotatingCluster(), new RotatingCluster()];
  rotating.run(rotating.plan(USUAL, rotate()), 1);
  rotating.recipe.kubeadmDocuments = { KubeletConfiguration: '{"maxPods":99}' };
  expect(verdictOf(() => rotating.plan(USUAL))).toEqual(["REFUSED", "CA_ROTATION_UNFINISHED"]);
  upgrading.state.upgrade = { image: "k:2", imageDigest: "sha256:2" };
  expect(verdictOf(() => upgrading.plan(USUAL, rotate()))).toEqual(["REFUSED", "UPGRADE_UNFINISHED"]);
});

test("an expired CA is replaced in one stage, without the API, and no master is waited for before all have the new one", () => {
  const model = new RotatingCluster();
  for (const { facts } of model.running) facts.authority.hasExpired = true;
  model.etcd = new Set([at(1), at(8), at(9)]);
  const { plan } = model.plan(USUAL, rotate());
  expect(stepsOf(plan)).toEqual([
    ...["prepare-ca", "switch-ca 1", "switch-ca 2", "switch-ca 3", "api-ready 1 2 3", "switch-ca 4 5"],
    ...["node-ready 1 2 3 4 5", "publish-ca", "restart-api-clients", "end-ca-stage 1 2 3"],
  ]);
  expect(plan.stages[1].inputs).toEqual({ "ca-stage": "finish", ungated: "true" });
});

test("after the stage trust, a rotation goes on though the API is down, and still takes one node at a time", () => {
  const model = new RotatingCluster();
  const withoutApi = () => Object.assign(Object.create(model), { etcd: new Set([at(1), at(8), at(9)]) });
  expect(verdictOf(() => withoutApi().plan(USUAL, rotate()))).toEqual(["FAILED", "API_UNREACHABLE"]);
  model.apply(USUAL, rotate({ stopAfter: "trust" }));
  const { stages } = withoutApi().plan(USUAL, rotate()).plan;
  expect(stages[3]).toMatchObject({ hosts: [at(4), at(5)], atOnce: 1, inputs: { ungated: "" } });
});

test("a workload that stops to restart is named in a warning", () => {
  const model = new RotatingCluster();
  model.clients = [{ title: "database", canRestart: true, stopsToRestart: true }];
  const warnings = (keepsPods) => codesOf(model.plan(USUAL, rotate({ stopAfter: "trust", keepsPods })).plan.warnings);
  expect([warnings(false), warnings(true)]).toEqual([["WORKLOAD_INTERRUPTED"], ["PODS_KEEP_OLD_CA"]]);
});

test("a master without the CA's key refuses a rotation", () => {
  const model = new RotatingCluster();
  model.machine(at(2)).facts.authority.hasKey = false;
  expect(verdictOf(() => model.plan(USUAL, rotate()))).toEqual(["REFUSED", "CA_NOT_ROTATABLE"]);
});

test("the plan names the workloads that it restarts, and warns of those that it does not", () => {
  const model = new RotatingCluster();
  model.clients = [
    { title: "dns", canRestart: true, isSystem: true },
    { title: "shop", canRestart: true, isSystem: false },
    { title: "job", canRestart: false, isSystem: false },
  ];
  const named = (keepsPods) => {
    const { changes, warnings } = model.plan(USUAL, rotate({ keepsPods })).plan;
    const restarts = changes.find(({ action }) => action === "restart-pods").detail;
    return [restarts, warnings[0].message].map((text) => text.split(": ").at(-1));
  };
  expect([named(false), named(true)]).toEqual([
    ["dns, shop", "job"],
    ["dns", "shop, job"],
  ]);

  model.apply(USUAL, rotate({ stopAfter: "trust", keepsPods: true }));
  model.state.caPublishedAt = 2;
  for (const client of model.clients) client.oldestPodAt = client.title === "shop" ? 1 : 2;
  expect(model.plan(USUAL, rotate()).plan.warnings[0].message).toMatch(/: shop$/);
});

test("the user's CA reaches only the sealed inputs of an install or a rotation, and rotating to it twice does nothing", () => {
  const model = new RotatingCluster();
  for (const draft of [new ModelCluster(), model].map((each, index) => {
    const task = each.task(USUAL, index === 0 ? { authority: OWN } : rotate({ given: OWN }));
    return draftPlan(task, each.observe(task));
  })) {
    expect(draft.sealedInputs).toEqual({ authority: OWN });
    expect(JSON.stringify([draft.plan, draft.recipe])).not.toContain("PRIVATE KEY");
  }
  const later = model.plan(USUAL, { authority: OWN });
  expect([later.sealedInputs, later.plan.stages, codesOf(later.plan.warnings)]).toEqual([
    undefined,
    [],
    ["CA_DIFFERS"],
  ]);
  expect(model.plan(USUAL, { authority: FIRST }).plan.warnings).toEqual([]);
  expect(model.plan(USUAL, rotate({ given: FIRST })).plan.stages).toEqual([]);
});

test("a backup from before a rotation restores with its CA, and one of an earlier install on these hosts does not", () => {
  const model = new RotatingCluster();
  const backupOf = ({ certificate, key }) => {
    const request = model.backup();
    const files = { "/etc/kubernetes/pki/ca.crt": certificate, "/etc/kubernetes/pki/ca.key": key };
    request.backup.manifest.controlPlane.files = files;
    return request;
  };
  expect(stepsOf(model.plan(USUAL, backupOf(FIRST)).plan).join()).not.toContain("-ca");
  model.apply(USUAL, rotate());
  model.fingerprint = "the new CA's";
  const { plan } = model.plan(USUAL, backupOf(FIRST));
  expect(stepsOf(plan).join()).toContain("switch-ca 4 5,kubelet 4 5");
  expect(codesOf(plan.warnings)).toEqual(["RESTORE_CHANGES_CA"]);
  expect(verdictOf(() => model.plan(USUAL, backupOf(OWN)))).toContain("WRONG_BACKUP");
});
