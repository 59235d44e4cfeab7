// A real orchestrator on real NATS. The model of a cluster answers for the other services, so no host is dialled.
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import * as codecs from "../../../lib/contracts/codecs.js";
import { sha256 } from "../../../lib/digest.js";
import { connectApi } from "../../../lib/grpc/connect-api.js";
import { APP_INSTALLER } from "../../../lib/images/labels.js";
import { imageKey } from "../../../lib/images/reference.js";
import {
  lockMaster,
  observeCluster,
  observeHost,
  observeReplica,
  probeHost,
  resolveNames,
  surveyApps,
  surveyEncryption,
  surveyEtcd,
  surveyHealth,
  surveyKubelets,
  surveyMachines,
  surveyStorage,
  surveyVolumes,
} from "../../../lib/service/calls.js";
import { answerCalls } from "../../../lib/service/link-calls.js";
import { startOrchestrator } from "../../../services/orchestrator/index.js";
import { realNats } from "../../support/real-nats.js";
import { at, ModelCluster } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { RUNTIME, VERSION } from "../../unit/services/orchestrator/recipe/stand-in-image.js";
import { SERVICES, startWorker } from "./staged-operation.js";

export const numberOf = (address) => address.split(".")[3];

export function clusterfile({ master = [1], node = [4, 5], spare = [9], image = "k:1" } = {}) {
  const groups = Object.entries({ master, node, spare }).filter(([, numbers]) => numbers.length > 0);
  const hosts = groups.map(([role, numbers]) => ({ ips: numbers.map(at), roles: [role] }));
  const spec = { image, ssh: { passwd: "secret" }, hosts };
  const text = JSON.stringify({ apiVersion: "sealer.io/v2", kind: "Cluster", metadata: { name: "c" }, spec });
  return { name: "Clusterfile", text };
}

/** Two cluster images and an app image, in a store that only serves their indexes and scripts. */
export async function storeImages({ records }) {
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
  // hN.example is the host with the number N.
  answer(resolveNames, (_, { names }) => ({
    names: names.map((name) => ({ name, addresses: [at(Number.parseInt(name.slice(1), 10))], error: "" })),
  }));
  answer(observeReplica, (address) => model.observeReplica(address));
  answer(observeCluster, () => ({ ...model.observeCluster(), cgroupDriver: "systemd" }));
  answer(surveyStorage, (_, { goal }) => ({ task: { goal, replicas: 3, joining: [3] } }));
  answer(surveyEtcd, () => ({
    members: model.observeCluster().etcdMembers.map((member) => ({ ...member, status: { hasLeader: true } })),
  }));
  for (const call of [
    lockMaster,
    probeHost,
    surveyApps,
    surveyEncryption,
    surveyHealth,
    surveyKubelets,
    surveyMachines,
    surveyVolumes,
  ])
    answer(call, () => ({}));
}

export async function modelledCluster(mode = "embedded") {
  const [connect, model, looks] = [await realNats(), new ModelCluster(), []];
  await standInServices(connect, model, looks);
  const context = await connect("orchestrator");
  const { settings } = context;
  await storeImages(context);
  const address = `unix:${join(settings.home, "api.sock")}`;
  const orchestrator = await startOrchestrator(context, { addresses: [address], mode });
  const api = connectApi(address, {});
  onTestFinished(() => api.close() ?? orchestrator.close());

  return { context, api, model, looks };
}
