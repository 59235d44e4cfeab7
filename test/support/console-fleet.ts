// A server with its console: the real orchestrator, guard and step workers on real NATS. Each cluster's hosts are a model.
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { offerConsole } from "../../cli/console/offer-console.js";
import { newSecret } from "../../cli/console/sessions.js";
import { putGrant } from "../../lib/config/access-file.js";
import { clusterSpecCodec, savedClusterfileCodec } from "../../lib/contracts/codecs.js";
import { sha256 } from "../../lib/digest.js";
import { connectApi } from "../../lib/grpc/connect-api.js";
import { CONSOLE_API_ADDRESS } from "../../lib/grpc/service-definition.js";
import { imageKey } from "../../lib/images/reference.js";
import * as calls from "../../lib/service/calls.js";
import { answerCalls, answerDownloads } from "../../lib/service/link-calls.js";
import { Journal } from "../../services/orchestrator/engine/journal/journal.js";
import { startOrchestrator } from "../../services/orchestrator/index.js";
import { storeImages } from "../service/orchestrator/modelled-cluster.js";
import { SERVICES, startWorker } from "../service/orchestrator/staged-operation.js";
import { ModelCluster } from "../unit/services/orchestrator/plan/model-cluster.js";
import { realNats } from "./real-nats.js";

export const [OLDER_IMAGE, NEWER_IMAGE] = ["kubernetes:v1.34.1", "kubernetes:v1.34.3"];
export const PASSWORD = "the-hosts-password";
const DAY_MS = 86_400_000;

/** One cluster's hosts, which change as each step of a real operation reaches them. */
class Site extends ModelCluster {
  daysLeft = 300;
  apps = [];

  constructor(
    readonly name: string,
    readonly subnet: string,
  ) {
    super();
  }

  at = (number) => `${this.subnet}.${number}`;

  clusterfile({ masters = [1], nodes = [11, 12], documents = [], ...fields } = {}) {
    const hosts = [
      { ips: masters.map(this.at), roles: ["master"] },
      { ips: nodes.map(this.at), roles: ["node"] },
    ].filter(({ ips }) => ips.length > 0);
    const spec = { image: NEWER_IMAGE, ssh: { passwdEnv: "SSH_PASSWORD" }, hosts, ...fields };
    const cluster = { apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: this.name }, spec };
    const text = [cluster, ...documents].map((each) => JSON.stringify(each, undefined, 1)).join("\n---\n");
    return { name: "Clusterfile", text, local: { env: { SSH_PASSWORD: PASSWORD } } };
  }

  async play({ command, recipe, context }, plan) {
    if (this.operation !== command.operation) {
      const [spec, saved] = await Promise.all([
        context.vault.get(clusterSpecCodec, plan.specRef),
        plan.inputs.clusterfile && context.vault.get(savedClusterfileCodec, plan.inputs.clusterfile),
      ]);
      Object.assign(this, { operation: command.operation, recipe, recorded: spec.hosts, saved: saved || this.saved });
    }
    const [, isRollback, index] = /^\d+\/(rollback-)?(\d+)/.exec(command.step);
    const stage = (isRollback ? plan.rollback : plan.stages)[index];
    const address = command.host?.address;
    this.step({ ...stage, topology: stage.topology ?? {} }, plan.hosts[address], plan);
    if (command.phase === "preflight") this.machine(address).owner.cluster = this.name;
    if (command.phase === "save-state") this.state.image ??= recipe.image;
  }

  observeHost(address) {
    const observation = super.observeHost(address);
    const certificates = observation.facts?.certificates ?? [];
    // A real master also has the registry's CA, without which no backup is taken.
    if (this.machine(address).master)
      certificates.push(...certificates.slice(0, 1).map((ca) => ({ ...ca, name: "registry-ca" })));
    for (const certificate of certificates) {
      if (!certificate.authority) certificate.daysLeft = this.daysLeft;
      certificate.expiresAt = new Date(Date.now() + (certificate.daysLeft + 0.5) * DAY_MS).toISOString();
    }
    return observation;
  }

  observeCluster() {
    return { ...super.observeCluster(), cgroupDriver: "systemd", apps: this.apps, clusterfile: this.saved };
  }
}

function answerAsHosts(contexts, sites) {
  const answer = (call, respond) =>
    answerCalls(contexts[call.service], call, async (_pool, request) => {
      const address = request.address ?? request.host?.address ?? request.gateways?.[0]?.address ?? "";
      return respond(
        [...sites.values()].find(({ subnet }) => address.startsWith(`${subnet}.`)),
        address,
      );
    });
  answer(calls.observeHost, (site, address) => site.observeHost(address));
  answer(calls.observeReplica, (site, address) => site.observeReplica(address));
  answer(calls.observeCluster, (site) => site.observeCluster());
  answer(calls.surveyEtcd, (site) => ({
    members: site.observeCluster().etcdMembers.map((member) => ({ ...member, status: { hasLeader: true } })),
  }));
  answer(calls.readControlPlane, () => ({ files: { "/etc/kubernetes/pki/ca.key": "a key" } }));
  answer(calls.readRegistryAuthority, () => ({ certificate: "a certificate", key: "a key" }));
  answerDownloads(contexts[calls.downloadSnapshot.service], calls.downloadSnapshot, async function* () {
    const [size, snapshot] = [Buffer.alloc(8), randomBytes(100_000)];
    size.writeBigUInt64BE(BigInt(snapshot.length));
    yield* [size, snapshot];
  });
  const { lockMaster, probeHost, surveyApps, surveyEncryption, surveyHealth, surveyKubelets } = calls;
  for (const call of [lockMaster, probeHost, surveyApps, surveyEncryption, surveyHealth, surveyKubelets])
    answer(call, () => ({}));
  for (const call of [calls.surveyMachines, calls.surveyVolumes]) answer(call, () => ({}));
}

/** `fleet.onStep` runs before each step changes its model host. It may write the step's log, wait, or throw. */
export async function consoleFleet(settings = {}) {
  const connect = await realNats();
  const context = await connect("orchestrator", { consoleListen: "127.0.0.1:0", ...settings });
  const [sites, plans, contexts] = [new Map(), new Map(), {}];
  const runStep = async (step) => {
    const { operation } = step.command;
    if (!plans.has(operation)) plans.set(operation, Journal.load(context, operation));
    const { plan } = await plans.get(operation);
    await fleet.onStep(step);
    await sites.get(plan.cluster)?.play(step, plan);
  };
  for (const service of SERVICES) {
    contexts[service] = await connect(service, settings);
    await startWorker(contexts[service], service, runStep);
  }
  answerAsHosts(contexts, sites);
  await storeImages(context);
  for (const [name, stored] of Object.entries({ [OLDER_IMAGE]: "k:1", [NEWER_IMAGE]: "k:2" })) {
    const record = await context.records.images.get(imageKey(stored));
    await context.records.images.put(imageKey(name), { ...record, image: { ...record.image, name } });
  }

  const socket = `unix:${join(context.settings.home, "api.sock")}`;
  const addresses = [CONSOLE_API_ADDRESS, socket];
  const orchestrator = await startOrchestrator(context, { addresses, mode: "sole-server" });
  const offer = (more) => offerConsole({ ...context.settings, ...more }, () => orchestrator.ports[0]);
  const api = connectApi(socket, { caller: "pipeline" });
  const fleet = {
    ...{ context, api, offer, server: await offer(), onStep: (_step): unknown => undefined },
    url: "",

    /** Adds a caller to the access file, and returns its token. */
    caller(name, role, limits = {}) {
      const token = `slipway_${newSecret()}`;
      putGrant(context.settings.accessFile, { name, role, ...limits, tokenSha256: sha256(token) });
      return token;
    },

    async finish({ id }) {
      for await (const _event of api.operations.watchOperation({ id }));
      const { operation } = await api.operations.getOperation({ id });
      // An operation's end is visible a moment before its lease is released.
      while (await context.records.leases.get(operation.cluster));
      return operation;
    },

    /** Installs a cluster and checks it. */
    async install(name, fields = {}) {
      const site = new Site(name, `198.18.${sites.size + 1}`);
      sites.set(name, site);
      const { operation } = await api.clusters.apply({ clusterfile: site.clusterfile(fields) });
      const { state, problems } = await fleet.finish(operation);
      if (state !== "OPERATION_STATE_SUCCEEDED") throw new Error(`${name}: ${JSON.stringify(problems)}`);
      await api.clusters.getCluster({ cluster: name });
      return site;
    },
  };
  fleet.url = `http://127.0.0.1:${fleet.server.port}`;
  onTestFinished(async () => {
    fleet.server.close();
    api.close();
    await orchestrator.close();
  });
  return fleet;
}

/** Fills in the console's form with a site's Clusterfile, and the variable that the file names. */
export async function fillInClusterfile(page, text) {
  await page
    .getByLabel("Or fill it from a file")
    .setInputFiles({ name: "Clusterfile", mimeType: "text/yaml", buffer: Buffer.from(text) });
  await page.getByRole("button", { name: "Add a variable" }).click();
  await page.getByLabel("Variable", { exact: true }).fill("SSH_PASSWORD");
  await page.getByLabel("Value").fill(PASSWORD);
}
