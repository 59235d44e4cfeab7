import { describe, expect, test } from "vitest";
import { hardeningFiles, KUBELET_DROP_IN } from "../../../../../lib/cluster/hardening.js";
import { documentOf } from "../../../../../lib/cluster/kubeadm-settings.js";
import { profileOf } from "../../../../../lib/cluster/security-profile.js";
import { hostHealthCodec } from "../../../../../lib/contracts/codecs.js";
import { withProfile } from "../../../../../services/orchestrator/cluster/recipe/with-profile.js";
import { settleProfile } from "../../../../../services/orchestrator/cluster/settle-profile.js";
import { draftPlan } from "../../../../../services/orchestrator/engine/make-plan.js";
import { at, ModelCluster, masters, workers } from "./model-cluster.js";
import { changesOf, stepsOf } from "./reading-plans.js";

const HOSTS = [...masters(1), ...workers(2, 3)];

function newCluster() {
  const model = new ModelCluster();
  model.recipe.kubeadmDocuments = { ClusterConfiguration: "{}" };
  return model;
}

function installedWith(profile) {
  const model = newCluster();
  model.recipe = withProfile(model.recipe, profile);
  const task = model.task(HOSTS);
  const draft = draftPlan(task, model.observe(task));
  model.run(draft);
  return Object.assign(model, { installation: draft.plan, installed: model.recipe });
}

/** Gives each member what its install has placed there, and lets `damage` change that before the plan is made. */
function planOf(model, more = {}, damage = () => undefined) {
  const task = model.task(HOSTS, more);
  const observed = model.observe(task);
  for (const { address, spec, observation } of observed.hosts.values()) {
    const files = Object.keys(hardeningFiles(model.installed, spec));
    observation.facts.health = hostHealthCodec.create({ hardeningFiles: files });
    if (files.length > 0)
      observation.facts.certificates.push({ name: "kubelet-serving", names: [address], daysLeft: 3650 });
  }
  damage((number) => observed.hosts.get(at(number)).observation.facts, observed);
  return draftPlan(task, observed).plan;
}

const ownSteps = (plan) => stepsOf(plan).filter((step) => /^(harden-node|check-pod-security)/.test(step));

describe("the profile of a plan", () => {
  /** The recipe arrives with the profile of a new cluster. */
  function settled(model, { line, rules = { mayRollOut: true }, see = () => undefined } = {}) {
    const task = model.task(HOSTS, { recipe: withProfile(model.recipe, line ?? "hardened") });
    task.terms.spec.security = line && { profile: line };
    const observed = model.observe(task);
    see(observed);
    const { recipe, warnings } = settleProfile(task.terms, observed, rules);
    return [profileOf(recipe), ...warnings.map(({ code }) => code)];
  }

  test("is the image's for a new cluster", () => {
    expect(settled(newCluster())).toEqual(["hardened"]);
  });

  test.each(["none", "hardened", "restricted"])("stays %s when the file names none", (profile) => {
    const model = installedWith(profile);
    expect(settled(model)).toEqual([profile]);
    const settings = JSON.stringify(documentOf(model.recipe, "ClusterConfiguration"));
    const unfinished = ({ live }) => Object.assign(live, { state: undefined, clusterConfiguration: settings });
    expect(settled(model, { see: unfinished })).toEqual([profile]);
    const restored = { restored: model.state, mayRollOut: false };
    expect(settled(newCluster(), { rules: restored })).toEqual([profile]);
  });

  test.each(["none", "hardened", "restricted"])(
    "stays %s while the API is down, even without its manifest",
    (profile) => {
      const model = installedWith(profile);
      const withMaster = (facts) => (observed) => {
        observed.live = undefined;
        Object.assign(observed.hosts.get(at(1)).observation.facts, facts);
      };
      expect(settled(model, { see: withMaster({ securityProfile: profile }) })).toEqual([profile]);
      const health = hostHealthCodec.create({ hardeningFiles: Object.keys(hardeningFiles(model.recipe, HOSTS[0])) });
      expect(settled(model, { see: withMaster({ health }) })).toEqual([profile]);
    },
  );

  test("is the backup's in a restore, with a warning if the masters had another", () => {
    const rules = { restored: installedWith("none").state, mayRollOut: false };
    expect(settled(installedWith("hardened"), { rules })).toEqual(["none", "PROFILE_NOT_APPLIED"]);
  });

  test("follows the file only where a rollout can", () => {
    expect(settled(installedWith("none"), { line: "restricted" })).toEqual(["restricted"]);
    expect(settled(installedWith("hardened"), { line: "none" })).toEqual(["none"]);
    expect(settled(installedWith("hardened"), { line: "none", rules: { mayRollOut: false } })).toEqual([
      "hardened",
      "PROFILE_NOT_APPLIED",
    ]);
  });
});

test("an install signs the first master's certificate after kubeadm, and the same file then plans nothing", () => {
  const model = installedWith("hardened");
  expect(stepsOf(model.installation).join()).toContain("init 1,harden-node 1");
  expect(planOf(model).stages).toEqual([]);
});

test("every node has its certificate, and its pods pass, before a rollout begins", () => {
  const model = installedWith("none");
  model.recipe = withProfile(model.recipe, "restricted");
  const stranger = { name: "by-hand", address: at(9), kubeletVersion: "v1.34.3", labels: {} };
  const plan = planOf(model, {}, (_, { live }) => live.nodes.push(stranger));
  expect(stepsOf(plan).join()).toContain("check-pod-security 1,harden-node 1 2 3,begin-upgrade");
  expect(plan.stages.filter(({ phase }) => phase === "harden-node")).toMatchObject([{ vital: true, barrier: true }]);
  expect(plan.warnings).toContainEqual(expect.objectContaining({ code: "KUBELET_UNVERIFIED", host: at(9) }));
});

test("a lost file, and a certificate for another address, are repaired on those hosts alone", () => {
  const plan = planOf(installedWith("hardened"), {}, (factsOf) => {
    factsOf(2).health.hardeningFiles = [];
    factsOf(3).certificates.at(-1).names = [at(30)];
  });
  expect(plan.changes).toEqual([
    { action: "harden-node", host: at(2), detail: KUBELET_DROP_IN },
    { action: "harden-node", host: at(3), detail: "the kubelet's serving certificate" },
  ]);
  expect(stepsOf(plan)).toEqual(["harden-node 2 3"]);
});

test("cert renew renews the kubelets' certificates last, long before they are due", () => {
  const plan = planOf(installedWith("hardened"), {
    workflow: "cert-renew",
    renewal: { names: [], lifetimeSeconds: 0 },
  });
  expect(ownSteps(plan)).toEqual(["harden-node 1 2 3"]);
  expect(plan.stages.at(-1)).toMatchObject({
    atOnce: 1,
    inputs: { "renews-certificates": "true", "awaits-pods": "true" },
  });
  expect(changesOf(plan)).toContain("renew-kubelet-certificate 3");
  expect(Object.keys(plan.hosts)).toContain(at(3));
});
