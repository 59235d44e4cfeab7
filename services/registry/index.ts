import { join } from "node:path";
import { FORMAT_VERSION } from "../../lib/format-version.js";
import * as calls from "../../lib/service/calls.js";
import { announceHolder, fetchBlob } from "../../lib/service/image-client.js";
import { answerCalls, answerDownloads } from "../../lib/service/link-calls.js";
import type { RunningService, ServiceContext } from "../../lib/service/service-context.js";
import { throughHostAgent } from "../../lib/steps/step.js";
import { type StepHandlers, StepWorker } from "../../lib/steps/step-worker.js";
import { listImages, pruneImages } from "./images/list-and-prune.js";
import { pushArchive } from "./images/push-archive.js";
import { pushImages } from "./images/push-external.js";
import { findAuthority, readAuthority } from "./replicas/authority.js";
import { awaitPulls, ensureClient, removeClient } from "./replicas/client.js";
import { describeReplica, ensureReplica, removeReplica } from "./replicas/replica.js";
import { registryContents, syncReplica, takeOldImages } from "./replicas/sync.js";
import { serveImages } from "./store/image-server.js";
import { ImageStore } from "./store/image-store.js";

export async function startRegistry(context: ServiceContext): Promise<RunningService> {
  const { home, pools } = context.settings;
  const store = new ImageStore(
    join(home, "images"),
    context.records.images,
    context.records.imageSignatures,
    (holders, digest) => fetchBlob(context, pools[0] ?? "default", holders, digest),
  );
  const { server, url } = await serveImages(context, store);
  await announceHolder(context, { url, id: store.holder });
  answerCalls(context, calls.findImageHolder, async () => ({ version: FORMAT_VERSION, url, id: store.holder }));
  answerCalls(context, calls.observeReplica, (pool, query) => describeReplica(context, pool, query));
  answerCalls(context, calls.readRegistryAuthority, (pool, query) => readAuthority(context, pool, query));
  answerDownloads(context, calls.downloadRegistry, (pool, query) => registryContents(context, pool, query));
  answerCalls(context, calls.pushToReplicas, (pool, query) => pushArchive(context, pool, store, query));
  answerCalls(context, calls.listReplicas, (pool, query) => listImages(context, pool, query));
  answerCalls(context, calls.pruneReplicas, (pool, query) => pruneImages(context, pool, query));
  await store.removeOld();
  const handlers: StepHandlers<"registry"> = {
    "registry-authority": findAuthority,
    "take-old-images": takeOldImages,
    "registry-sync": syncReplica,
    "registry-push": (step) => pushImages(step, store),
    registry: ensureReplica,
    "registry-client": ensureClient,
    "await-pulls": awaitPulls,
    "remove-registry": removeReplica,
    "remove-registry-client": removeClient,
  };
  const worker = new StepWorker(context, "registry", handlers, throughHostAgent(context));
  await worker.start();
  const drain = async (): Promise<void> => {
    await worker.drain();
    // Closing waits for the transfers that have begun.
    await new Promise((closed) => server.close(closed));
  };
  return { isReady: worker.isReady, drain, close: async () => server.close().closeAllConnections() };
}
