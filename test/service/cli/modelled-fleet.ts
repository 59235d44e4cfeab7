// A real server on real NATS, for the built CLI. Each cluster is a model, which every step changes as it runs.
import { onTestFinished } from "vitest";
import { putGrant } from "../../../lib/config/access-file.js";
import { clusterSpecCodec, recipeCodec, savedClusterfileCodec } from "../../../lib/contracts/codecs.js";
import { sha256 } from "../../../lib/digest.js";
import { failed } from "../../../lib/errors.js";
import * as calls from "../../../lib/service/calls.js";
import { answerCalls } from "../../../lib/service/link-calls.js";
import { Journal } from "../../../services/orchestrator/engine/journal/journal.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { realNats } from "../../support/real-nats.js";
import { at, ModelCluster } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { storeImages } from "../orchestrator/modelled-cluster.js";
import { BROKEN, SERVICES, startWorker } from "../orchestrator/staged-operation.js";

class NamedModel extends ModelCluster {
  /** The phases of all the steps that have run on this cluster. */
  steps = [];
  /** A step of this phase fails. */
  failsAt = "";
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

  async play(context, { operation, phase, host }) {
    this.steps.push(phase);
    if (phase === this.failsAt) throw failed(BROKEN);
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
export async function modelledFleet(...names) {
  const connect = await realNats();
  const context = await connect("orchestrator");
  const models = names.map((name, index) => new NamedModel(name, at(10 * (index + 1))));
  const clusters = Object.fromEntries(models.map((model) => [model.name, model]));
  const contexts = {};
  for (const service of SERVICES) {
    contexts[service] = await connect(service);
    await startWorker(contexts[service], service, async ({ command }) => {
      await clusters[command.cluster].play(context, command);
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
