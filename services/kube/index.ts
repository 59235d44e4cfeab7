import type { LiveCluster } from "../../lib/contracts/types.js";
import { downloadSnapshot, observeCluster, readControlPlane, readKubeconfig } from "../../lib/link/calls.js";
import { answerCalls } from "../../lib/link/link-call.js";
import { answerDownloads } from "../../lib/link/link-download.js";
import type { RunningService, ServiceContext } from "../../lib/service/service-context.js";
import { type StepHandlers, StepWorker } from "../../lib/steps/step-worker.js";
import { throughHostAgent } from "../../lib/steps/through-host-agent.js";
import { type ClusterApi, usingApi, withClusterApi } from "./access/cluster-api.js";
import { externalKubeconfig } from "./access/external-kubeconfig.js";
import { launchApps, readInstalledApps } from "./apps.js";
import { readControlPlaneBackup, streamSnapshot } from "./backup/read-control-plane.js";
import { checkRestoreRoom, dropLostMasters, restoreFirstMaster, stopMaster, unpackSnapshot } from "./backup/restore.js";
import { awaitApiReady, renewCertificates } from "./certificates/renew.js";
import { readSavedNames, saveCertificateSettings } from "./certificates/save-settings.js";
import { readClusterState, saveClusterState } from "./cluster-state.js";
import { checkRemovalIsSafe, leaveEtcd } from "./etcd/membership.js";
import { listBars } from "./nodes/bars.js";
import { drain, undoCordon } from "./nodes/drain.js";
import { awaitNodeReady, deleteAndBarNode, deleteNode, ensureNodeSettings } from "./nodes/node-lifecycle.js";
import { initCluster, joinCluster, resetNode } from "./nodes/node-steps.js";
import { listNodes } from "./nodes/read-nodes.js";
import { restartKubelet } from "./nodes/restart-kubelet.js";
import { etcdThrough, refuseBackupOfK0s } from "./runtimes/choose-runtime.js";

const handlers: StepHandlers<"kube"> = {
  init: initCluster,
  "join-master": usingApi(joinCluster),
  "join-worker": usingApi(joinCluster),
  "node-settings": usingApi(ensureNodeSettings),
  apps: launchApps,
  "node-ready": usingApi(awaitNodeReady),
  "save-state": usingApi(saveClusterState),
  "safety-check": usingApi(checkRemovalIsSafe),
  drain: Object.assign(usingApi(drain), { onCancel: usingApi(undoCordon) }),
  "leave-etcd": leaveEtcd,
  reset: resetNode,
  "delete-node": usingApi(deleteNode),
  "bar-node": usingApi(deleteAndBarNode),
  kubelet: usingApi(restartKubelet),
  "renew-certificates": renewCertificates,
  "api-ready": awaitApiReady,
  "save-certificate-settings": usingApi(saveCertificateSettings),
  "unpack-snapshot": unpackSnapshot,
  "check-restore-room": checkRestoreRoom,
  "stop-master": stopMaster,
  restore: restoreFirstMaster,
  "drop-lost-masters": usingApi(dropLostMasters),
};

async function observe(api: ClusterApi): Promise<LiveCluster> {
  const [nodes, state, barredNodes, apiServerNames, etcdMembers, apps] = await Promise.all([
    listNodes(api),
    readClusterState(api),
    listBars(api),
    readSavedNames(api),
    etcdThrough(api.gateway).then((etcd) => etcd.members()),
    readInstalledApps(api),
  ]);
  return { nodes, state, barredNodes, apiServerNames, etcdMembers, apps };
}

export async function startKube(context: ServiceContext): Promise<RunningService> {
  answerCalls(context, observeCluster, (pool, { gateways }) => withClusterApi(context, pool, gateways, observe));
  answerCalls(context, readKubeconfig, (pool, { gateways }) =>
    withClusterApi(context, pool, gateways, async (api) => ({ text: externalKubeconfig(api) })),
  );
  answerCalls(context, readControlPlane, (pool, { gateways }) =>
    withClusterApi(context, pool, gateways, (api) =>
      refuseBackupOfK0s(api.gateway).then(() => readControlPlaneBackup(api)),
    ),
  );
  answerDownloads(context, downloadSnapshot, async function* (pool, { gateways }) {
    // A master whose API answers has a member that is in touch with the others.
    yield* streamSnapshot(await withClusterApi(context, pool, gateways, async (api) => api.gateway));
  });
  const worker = new StepWorker(context, "kube", handlers, throughHostAgent(context));
  await worker.start();
  return { drain: () => worker.drain(), close: async () => undefined };
}
