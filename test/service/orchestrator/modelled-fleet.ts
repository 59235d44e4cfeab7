// Real orchestrators on real NATS, with a model for each of several clusters. No host is dialled.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { serveStatus } from "../../../cli/server/status-server.js";
import * as codecs from "../../../lib/contracts/codecs.js";
import { failed } from "../../../lib/errors.js";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import * as calls from "../../../lib/service/calls.js";
import { answerCalls } from "../../../lib/service/link-calls.js";
import { Journal } from "../../../services/orchestrator/engine/journal/journal.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { realNats } from "../../support/real-nats.js";
import { at, ModelCluster } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { numberOf, storeImages } from "./modelled-cluster.js";
import { audited, BROKEN, SERVICES, startWorker, until } from "./staged-operation.js";

const DAY_MS = 86_400_000;
const FIND_NOTHING = [
  ...[calls.lockMaster, calls.probeHost, calls.surveyApps, calls.surveyEncryption, calls.surveyHealth],
  ...[calls.surveyKubelets, calls.surveyMachines, calls.surveyVolumes],
];

/** All clusters use the same addresses, as separate sites may. The SSH user has the cluster's name, and tells them apart. */
export function clusterfileOf(name, { master = [1], node = [4], passwd = "the-password", ...more } = {}) {
  const groups = Object.entries({ master, node }).filter(([, numbers]) => numbers.length > 0);
  const hosts = groups.map(([role, numbers]) => ({ ips: numbers.map(at), roles: [role] }));
  const spec = { image: "k:1", ssh: { user: name, passwd }, hosts, ...more };
  const text = JSON.stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name }, spec });
  return { name: "Clusterfile", text };
}

/** One cluster's model, and what the stand-in services have done there. */
class Site {
  /** The number of each host that was logged in to, in order. */
  logins = [];
  /** A look at a host waits for this, and a step for `beforeStep`. */
  beforeLogin = () => undefined;
  beforeStep = () => undefined;

  constructor(
    readonly name,
    readonly model = new ModelCluster(),
  ) {}

  host = (number) => this.model.machine(at(number));
  failSteps = () => (this.beforeStep = () => Promise.reject(failed(BROKEN)));

  async observeHost(address, { password }) {
    this.logins.push(Number(numberOf(address)));
    await this.beforeLogin();
    if (password !== (this.model.machine(address).password ?? "the-password"))
      return { error: { code: "LOGIN_REFUSED", host: address, message: "refused", check: "login" } };
    const { facts, ...rest } = this.model.observeHost(address);
    const expiring = (each) => ({ ...each, expiresAt: new Date(Date.now() + each.daysLeft * DAY_MS).toISOString() });
    const owner = facts?.owner && { ...facts.owner, cluster: this.name };
    return { ...rest, facts: facts && { ...facts, owner, certificates: facts.certificates.map(expiring) } };
  }
}

export class ModelledFleet {
  sites = new Map();
  played = new Map();

  static async start() {
    const fleet = new ModelledFleet();
    fleet.connect = await realNats();
    fleet.context = await fleet.connect("test");
    await storeImages(fleet.context);
    for (const service of SERVICES) await fleet.standIn(service);
    return fleet;
  }

  async standIn(service) {
    const context = await this.connect(service);
    await startWorker(context, service, async ({ command: { cluster, operation } }) => {
      await this.sites.get(cluster).beforeStep();
      if (!this.played.has(operation)) this.played.set(operation, this.play(cluster, operation));
      await this.played.get(operation);
    });
    const answers = new Map([
      [calls.observeHost, (site, address, login) => site.observeHost(address, login)],
      [calls.observeReplica, ({ model }, address) => model.observeReplica(address)],
      [calls.observeCluster, ({ model }) => ({ ...model.observeCluster(), clusterfile: model.clusterfile })],
      [calls.surveyEtcd, ({ model }) => ({ members: model.observeCluster().etcdMembers })],
      ...FIND_NOTHING.map((call) => [call, () => ({})]),
    ]);
    for (const [call, respond] of [...answers].filter(([call]) => call.service === service))
      answerCalls(context, call, async (_pool, request) => {
        const { address, accessRef } = request.host ?? request.gateways?.[0] ?? request;
        const { ssh } = await context.vault.get(codecs.hostAccessCodec, accessRef);
        return respond(this.sites.get(ssh.user), address, ssh);
      });
  }

  /** An operation's first step that succeeds brings the model to where the whole plan leads. */
  async play(cluster, operation) {
    const [{ vault }, { model }] = [this.context, this.sites.get(cluster)];
    const { plan } = await Journal.load(this.context, operation);
    model.recipe = await vault.get(codecs.recipeCodec, plan.recipeRef);
    model.run({ plan, hostsToRecord: (await vault.get(codecs.clusterSpecCodec, plan.specRef)).hosts });
    const { clusterfile } = plan.inputs;
    if (clusterfile) model.clusterfile = await vault.get(codecs.savedClusterfileCodec, clusterfile);
  }

  /** Starts an orchestrator. The first one's API is the fleet's. */
  async serve(settings = {}, mode = "server") {
    const context = await this.connect("orchestrator", settings);
    const address = `unix:${join(context.settings.home, `${randomUUID().slice(0, 8)}.sock`)}`;
    const orchestrator = await startOrchestrator(context, { addresses: [address, "127.0.0.1:0"], mode });
    const api = connectApi(address, {});
    this.api ??= api;
    onTestFinished(() => api.close() ?? orchestrator.close());
    return { context, api, orchestrator, address: `127.0.0.1:${orchestrator.ports[1]}` };
  }

  /** Serves /metrics of the orchestrator that starts next, and returns the address. */
  async serveMetrics() {
    const server = await serveStatus("127.0.0.1:0", async () => undefined);
    onTestFinished(() => void server.close());
    return `127.0.0.1:${server.address().port}`;
  }

  addSite(name, model) {
    if (!this.sites.has(name)) this.sites.set(name, new Site(name, model));
    return this.sites.get(name);
  }

  /** Applies a Clusterfile, and returns the cluster's site once the operation has ended and let go of the cluster. */
  async apply(name, spec) {
    const site = this.addSite(name);
    const { operation } = await this.api.clusters.apply({ clusterfile: clusterfileOf(name, spec) });
    for await (const _event of this.api.operations.watchOperation({ id: operation.id }));
    await until(async () => expect(await this.context.records.leases.get(name)).toBeUndefined());
    return site;
  }

  summaryOf = async (cluster) => (await this.api.clusters.getClusterCheck({ cluster })).summary;

  /** Waits until this many more checks of the cluster have been stored. */
  async checks(cluster, count = 1) {
    const latest = async () => (await this.summaryOf(cluster)).check?.checkedAt ?? "";
    for (let left = count, last = new Date().toISOString(); left > 0; left--) {
      await until(async () => expect((await latest()) > last).toBe(true));
      last = await latest();
    }
  }

  /** The cluster's events of problems, each as "appeared CODE HOST" or "cleared CODE HOST". */
  async problemEvents(cluster) {
    const events = await audited(this.context, `slipway.audit.${cluster}._.*`);
    return events
      .filter(({ type }) => type.startsWith("io.slipway.problem-"))
      .map(({ type, data }) =>
        `${type.split("-")[1]} ${data.problems[0].code} ${numberOf(data.host ?? "") ?? ""}`.trim(),
      );
  }
}
