// A real server on real NATS, for the built CLI. Each cluster is a model, which every step changes as it runs.
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { putGrant } from "../../../lib/config/access-file.js";
import { clusterSpecCodec, recipeCodec, savedClusterfileCodec } from "../../../lib/contracts/codecs.js";
import { sha256 } from "../../../lib/digest.js";
import { failed } from "../../../lib/errors.js";
import * as calls from "../../../lib/service/calls.js";
import { answerCalls } from "../../../lib/service/link-calls.js";
import { Journal } from "../../../services/orchestrator/engine/journal/journal.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { realNats } from "../../support/real-nats.js";
import { writeFiles } from "../../support/write-files.js";
import { at, ModelCluster } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { storeImages } from "../orchestrator/modelled-cluster.js";
import { BROKEN, SERVICES, startWorker } from "../orchestrator/staged-operation.js";
import { SLIPWAY, startProcess, temporaryFolder } from "./slipway-process.js";

class NamedModel extends ModelCluster {
  /** The phases of all the steps that have run on this cluster. */
  steps = [];
  /** A step of this phase fails. */
  failsAt = "";
  /** A step of this phase runs until it is cancelled. */
  hangsAt = "";
  /** What the cluster's pods show to `status`, by the version that the master runs. */
  problemsOn = {};

  constructor(
    readonly name,
    readonly master,
  ) {
    super();
  }

  get kubelet() {
    return this.nodes.get(this.master)?.kubeletVersion;
  }

  async play(context, { operation, phase, host }, signal) {
    this.steps.push(phase);
    if (phase === this.failsAt) throw failed(BROKEN);
    if (phase === this.hangsAt) await once(signal, "abort").then(() => signal.throwIfAborted());
    const { plan } = await Journal.load(context, operation);
    this.recipe = await context.vault.get(recipeCodec, plan.recipeRef);
    this.recorded = (await context.vault.get(clusterSpecCodec, plan.specRef)).hosts;
    const stage = plan.stages.find((each) => each.phase === phase && (!host || each.hosts.includes(host.address)));
    this.step(stage, host && plan.hosts[host.address], plan);
    for (const { owner } of this.machines.values()) if (owner) owner.cluster = this.name;
    if (phase === "save-clusterfile")
      this.clusterfile = await context.vault.get(savedClusterfileCodec, plan.inputs.clusterfile);
  }
}

/** The Nth cluster has the addresses from 10N on. Each role has a caller, whose token is the role's name. */
async function modelledFleet(...names) {
  const connect = await realNats();
  const context = await connect("orchestrator");
  const models = names.map((name, index) => new NamedModel(name, at(10 * (index + 1))));
  const clusters = Object.fromEntries(models.map((model) => [model.name, model]));
  const contexts = {};
  for (const service of SERVICES) {
    contexts[service] = await connect(service);
    await startWorker(contexts[service], service, async ({ command, signal }) => {
      await clusters[command.cluster].play(context, command, signal);
    });
  }
  const answer = (call, respond) =>
    answerCalls(contexts[call.service], call, async (_pool, request) => {
      const [address, tens] = /192\.0\.2\.(\d)\d/.exec(JSON.stringify(request)) ?? [];
      return respond(models[Number(tens) - 1], address);
    });
  answer(calls.observeHost, (model, address) => model.observeHost(address));
  answer(calls.observeReplica, (model, address) => model.observeReplica(address));
  answer(calls.observeCluster, (model) => ({
    ...model.observeCluster(),
    ...{ cgroupDriver: "systemd", clusterfile: model.clusterfile },
  }));
  answer(calls.surveyEtcd, (model) => ({
    members: model.observeCluster().etcdMembers.map((member) => ({ ...member, status: { hasLeader: true } })),
  }));
  answer(calls.surveyHealth, (model) => ({ problems: model.problemsOn[model.kubelet] ?? [] }));
  const { lockMaster, probeHost, surveyApps, surveyEncryption, surveyKubelets, surveyMachines, surveyVolumes } = calls;
  for (const call of [
    lockMaster,
    probeHost,
    surveyApps,
    surveyEncryption,
    surveyKubelets,
    surveyMachines,
    surveyVolumes,
  ])
    answer(call, () => ({}));

  await storeImages(context);
  for (const role of ["plan", "operate"])
    putGrant(context.settings.accessFile, { name: role, role, tokenSha256: sha256(role) });
  const orchestrator = await startOrchestrator(context, { addresses: ["127.0.0.1:0"], mode: "embedded" });
  onTestFinished(() => orchestrator.close());
  return { clusters, server: `127.0.0.1:${orchestrator.ports[0]}` };
}

export const [OLD, NEW] = ["v1.34.1", "v1.34.3"];
export const base = (image, more = "") => `kind: Cluster\nspec:\n  image: ${image}\n  ssh: {pkEnv: SSH_KEY}\n${more}`;
export const cluster = (name, master, more = "") =>
  `kind: Cluster\nmetadata: {name: ${name}}\nspec:\n  extends: base.yaml\n  hosts:\n    - {ips: [${master}], roles: [master]}\n${more}`;
export const resultsOf = ({ stdout }) =>
  JSON.parse(stdout).clusters.map(({ name, wave, state }) => `${wave}: ${name} ${state}`);

/** Installs the clusters from one folder, and then forgets the steps that this took. */
export async function installedFleet(...names) {
  const { clusters, server } = await modelledFleet(...names);
  const home = temporaryFolder();
  const folder = join(home, "clusters");
  const write = (files) => writeFiles(folder, files);
  write({ "base.yaml": base("k:1") });
  for (const name of names) write({ [`${name}.yaml`]: cluster(name, clusters[name].master) });
  const operator = { SLIPWAY_SERVER: server, SLIPWAY_TOKEN: "operate", SSH_KEY: "a private key" };
  const startAs = (role, ...args) =>
    startProcess(home, [...SLIPWAY, ...args, "--json"], { ...operator, SLIPWAY_TOKEN: role });
  const start = (...args) => startAs("operate", ...args);
  const slipway = (...args) => start(...args).ended;
  const installed = await slipway("apply", "-f", folder, "--yes", "--wave-size", "2");
  expect(installed.code, installed.stderr).toBe(0);
  for (const name of names) clusters[name].steps = [];
  return { clusters, home, folder, write, operator, start, startAs, slipway };
}
