// Every workflow from its gRPC call to the cluster's record. The orchestrator and NATS are real; the model of a cluster
// answers for the other services. The snapshots show what each workflow looks at, what it plans and what it records.
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import * as codecs from "../../../lib/contracts/codecs.js";
import { digestOf, sha256 } from "../../../lib/digest.js";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import { APP_INSTALLER } from "../../../lib/images/labels.js";
import { imageKey } from "../../../lib/images/reference.js";
import {
  lockMaster,
  observeCluster,
  observeHost,
  observeReplica,
  probeHost,
  surveyEncryption,
  surveyKubelets,
  surveyMachines,
  surveyStorage,
  surveyVolumes,
} from "../../../lib/service/calls.js";
import { answerCalls } from "../../../lib/service/link-calls.js";
import { Journal } from "../../../services/orchestrator/engine/journal/journal.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { realNats } from "../../support/real-nats.js";
import { at, CA, ModelCluster } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { changesOf } from "../../unit/services/orchestrator/plan/reading-plans.js";
import { RUNTIME, VERSION } from "../../unit/services/orchestrator/recipe/stand-in-image.js";
import { SERVICES, startWorker } from "./staged-operation.js";

const REFERENCE = /default\.[0-9a-f]{32}\.\d+/g;
const numberOf = (address) => address.split(".")[3];

function clusterfile({ master = [1], node = [4, 5], spare = [9], image = "k:1" } = {}) {
  const groups = Object.entries({ master, node, spare }).filter(([, numbers]) => numbers.length > 0);
  const hosts = groups.map(([role, numbers]) => ({ ips: numbers.map(at), roles: [role] }));
  const spec = { image, ssh: { passwd: "secret" }, hosts };
  const text = JSON.stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "c" }, spec });
  return { name: "Clusterfile", text };
}

/** Two cluster images and an app image, in a store that only serves their indexes and scripts. */
async function storeImages({ records }) {
  const blobs = new Map();
  const store = (content) => {
    blobs.set(`sha256:${sha256(content)}`, content);
    return `sha256:${sha256(content)}`;
  };
  const server = createServer(({ url }, response) => response.end(blobs.get(url.split("/").at(-1))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  await records.imageHolders.put("store", { url: `http://127.0.0.1:${server.address().port}` });
  const add = async (name, version, extension = {}) => {
    const file = { mode: 0o750, digest: store(`# ${version}`) };
    const files = Object.fromEntries(
      ["containerd", "init-kube", "init-registry"].map((n) => [`scripts/${n}.sh`, file]),
    );
    const labels = { [RUNTIME]: "containerd", [VERSION]: version };
    const platforms = [{ architecture: "amd64", labels, files, extension: JSON.stringify(extension) }];
    const contentsDigest = store(codecs.imageContentsCodec.encode({ version: 1, platforms }));
    const image = { name, digest: `sha256:${sha256(name)}`, type: extension.type };
    await records.images.put(imageKey(name), { image, holders: ["store"], contentsDigest });
  };
  await add("k:1", "v1.34.1");
  await add("k:2", "v1.34.3");
  await add("app:1", "", { type: APP_INSTALLER, launch: { cmds: ["true"] } });
}

/** Answers as the other services would, and notes each question in `looks`. */
async function standInServices(connect, model, looks) {
  const contexts = {};
  for (const service of SERVICES) {
    contexts[service] = await connect(service);
    await startWorker(contexts[service], service, async () => undefined);
  }
  const answer = (call, respond) =>
    answerCalls(contexts[call.service], call, async (_pool, request) => {
      const address = request.address ?? request.host?.address;
      if (call !== lockMaster)
        looks.push([`${call.service} ${call.method}`, address ? numberOf(address) : (request.nodes?.join() ?? "")]);
      return respond(address, request);
    });
  answer(observeHost, (address) => model.observeHost(address));
  answer(observeReplica, (address) => model.observeReplica(address));
  answer(observeCluster, () => ({ ...model.observeCluster(), cgroupDriver: "systemd" }));
  answer(surveyStorage, (_, { goal }) => ({ task: { goal, replicas: 3, joining: [3] } }));
  for (const call of [lockMaster, probeHost, surveyEncryption, surveyKubelets, surveyMachines, surveyVolumes])
    answer(call, () => ({}));
}

async function installedCluster(mode = "embedded") {
  const [connect, model, looks] = [await realNats(), new ModelCluster(), []];
  await standInServices(connect, model, looks);
  const context = await connect("orchestrator");
  const { vault, records, settings } = context;
  await storeImages(context);
  const address = `unix:${join(settings.home, "api.sock")}`;
  const orchestrator = await startOrchestrator(context, { addresses: [address], mode });
  const api = connectApi(address, {});
  onTestFinished(() => api.close() ?? orchestrator.close());

  const looksSoFar = () => {
    const byMethod = {};
    for (const [method, target] of looks.splice(0).sort()) byMethod[method] = [...(byMethod[method] ?? []), target];
    return Object.entries(byMethod).map(([method, targets]) => `${method} ${targets.join(" ")}`.trim());
  };
  /** References depend on the home's random key, so they are replaced by digests of their values. */
  const contentDigest = async (value) => {
    let text = JSON.stringify(value);
    for (const reference of new Set(text.match(REFERENCE)))
      text = text.replaceAll(reference, sha256(await vault.fetch(reference)));
    return digestOf(JSON.parse(text)).slice(0, 16);
  };
  const run = async (call, request, { changesModel = true } = {}) => {
    looks.length = 0;
    const { id, workflow } = (await api.clusters[call](request)).operation;
    for await (const _event of api.operations.watchOperation({ id }));
    const { plan, progress } = await Journal.load(context, id);
    expect(progress.ending.state).toBe("OPERATION_STATE_SUCCEEDED");
    if (changesModel) {
      model.recipe = await vault.get(codecs.recipeCodec, plan.recipeRef);
      model.run({ plan, hostsToRecord: (await vault.get(codecs.clusterSpecCodec, plan.specRef)).hosts });
    }
    const record = await records.clusters.get("c");
    const spec = record && (await vault.get(codecs.clusterSpecCodec, record.specRef));
    const numbers = (addresses) => addresses.map(numberOf).join(" ");
    expect({
      workflow,
      looks: looksSoFar(),
      changes: changesOf(plan).join(", "),
      savesClusterfile: plan.stages.some(({ phase }) => phase === "save-clusterfile"),
      plan: await contentDigest({ ...plan, warnings: plan.warnings.map(({ code }) => code) }),
      record:
        record &&
        `${spec.image} on ${numbers(spec.hosts.map((host) => host.address))}; listed ${numbers(record.listedHosts)}; ` +
          `removed ${numbers(record.removedHosts)}; ${record.appliedFiles.length} files`,
    }).toMatchSnapshot();
  };
  await run("apply", { clusterfile: clusterfile() });
  return { context, api, model, run, looksSoFar };
}

test("apply, scale-up, scale-down and delete", async () => {
  const { run, model } = await installedCluster();
  await run("apply", { clusterfile: clusterfile() });
  await run("scaleUp", { nodes: [at(6)] });
  await run("apply", { clusterfile: clusterfile({ node: [4, 5, 7] }), keepUnlisted: true });
  await run("apply", { clusterfile: clusterfile({ master: [1, 2], node: [4, 5, 7] }), allowRemoval: true });
  model.machine(at(7)).down = true;
  await run("scaleDown", { nodes: [at(7)], drain: { timeoutSeconds: 30 } });
  model.machine(at(7)).down = false;
  await run("scaleDown", { nodes: [at(7)] });
  await run("deleteCluster", {});
});

test("upgrade, rollback and surge", async () => {
  const { run } = await installedCluster();
  await run("surge", {});
  await run("surge", { release: true, evenIfNeeded: true });
  await run("upgrade", { image: "k:2", waivedChecks: ["manifest-edits"] });
  await run("upgrade", { clusterfile: clusterfile(), rollback: true, policy: { surge: { provider: "none" } } });
  await run("apply", { clusterfile: clusterfile({ image: "k:2" }) });
});

test("the workflows that change no host's membership", async () => {
  const { run: runOnModel, context } = await installedCluster();
  const run = (call, request) => runOnModel(call, request, { changesModel: false });
  const file = await context.vault.put("default", codecs.stagedFileCodec, { blob: "sha256:1", sizeBytes: 3 });
  await run("copy", { file, path: "/etc/motd", hosts: { addresses: [at(4)] } });
  await run("maintain", { command: ["true"], reboot: true, policy: { maxUnavailable: "2" } });
  await run("renewCertificates", { names: ["api.example.com"] });
  await run("scaleStorage", { goal: { workload: "db/storaged", replicas: 4 }, access: { metad: ["metad"] } });
  await run("launchApps", { image: "app:1", relaunch: true });
  await run("apply", { clusterfile: clusterfile({ image: "app:1" }) });
});

test("restore and adopt", async () => {
  const { run, model, context } = await installedCluster();
  const { clusterId } = model.machine(at(1)).owner;
  const controlPlane = { files: { "/etc/kubernetes/pki/ca.crt": CA } };
  const manifest = { clusterId, state: { ...model.state, cluster: "c" }, controlPlane, masters: [at(1)] };
  const sealedManifest = context.keyring.seal("default", codecs.backupManifestCodec.encode(manifest));
  await context.records.stagedBackups.put("b", { id: "b", pool: "default", stagedAt: 2 ** 32 - 1, sealedManifest });
  await run("restore", { backup: "b" }, { changesModel: false });
  const moved = { backup: "b", clusterfile: clusterfile({ master: [2] }), allowRemoval: true };
  await run("restore", moved, { changesModel: false });

  await context.records.clusters.delete("c");
  model.state = undefined;
  for (const machine of model.machines.values()) Object.assign(machine, { owner: undefined, imageDigest: "" });
  for (const node of model.nodes.values()) Object.assign(node, { record: undefined, containerRuntime: "containerd" });
  await run("adopt", { clusterfile: clusterfile() }, { changesModel: false });
});

test("status and the check of surge look as apply and surge do, and change nothing", async () => {
  const { api, model, looksSoFar } = await installedCluster();
  model.machine(at(4)).broken = ["kubelet"];
  expect(changesOf({ changes: (await api.clusters.getCluster({})).drift })).toEqual(["repair 4"]);
  expect(looksSoFar()).toMatchSnapshot();
  const { problems } = await api.clusters.getCluster({ clusterfile: clusterfile({ image: "absent:1" }) });
  expect(problems.map(({ code }) => code)).toContain("IMAGE_NOT_FOUND");
  looksSoFar();
  expect(await api.clusters.checkSurge({})).toMatchObject({ available: true, sources: [at(9)] });
  expect(looksSoFar()).toMatchSnapshot();
});

test("a server plans and exports in job processes, with the same results", async () => {
  const { api } = await installedCluster("sole-server");
  const { clusterfile: text } = await api.clusters.getClusterfile({});
  expect(text).toContain("name: c\n");
  for (const number of [1, 4, 5, 9]) expect(text).toContain(at(number));
  expect(text, "the SSH password is left out").not.toContain("secret");
});
