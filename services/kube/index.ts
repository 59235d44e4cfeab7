import { policyOf } from "../../lib/cluster/rollout-policy.js";
import { storageAccessCodec, storageGoalCodec } from "../../lib/contracts/codecs.js";
import type { Host } from "../../lib/contracts/types.js";
import * as calls from "../../lib/service/calls.js";
import { answerCalls, answerDownloads, type LinkCall } from "../../lib/service/link-calls.js";
import type { RunningService, ServiceContext } from "../../lib/service/service-context.js";
import { throughHostAgent } from "../../lib/steps/step.js";
import { type StepHandlers, StepWorker } from "../../lib/steps/step-worker.js";
import { awaitApiReady, type ClusterApi, usingApi, withAnyApi, withClusterApi } from "./access/cluster-api.js";
import { awaitAppsStep, launchAppsStep, removeAppsStep } from "./apps/steps.js";
import { surveyApps } from "./apps/survey.js";
import { describeApiClients, restartApiClients } from "./authority/api-clients.js";
import { publishAuthority } from "./authority/publish.js";
import { endStage, prepareRotation } from "./authority/rotation.js";
import { switchNode } from "./authority/switch-node.js";
import { readControlPlaneBackup, streamSnapshot } from "./backup/read-control-plane.js";
import {
  checkRestoreRoom,
  dropLostMasters,
  restoreFiles,
  restoreFirstMaster,
  stopMaster,
  unpackSnapshot,
} from "./backup/restore.js";
import { checkBenchmark } from "./benchmark/check-benchmark.js";
import {
  beginLoginChange,
  beginUpgrade,
  endLoginChange,
  endUpgrade,
  saveClusterfile,
  saveClusterState,
} from "./cluster/cluster-state.js";
import { abandonDrain, drainHost } from "./drain/drain-host.js";
import { dropOldKeys, loadKeys, rewriteSecrets, shareKeys, switchKey } from "./encryption/key-steps.js";
import { describeEncryption } from "./encryption/survey-encryption.js";
import { compactEtcd, defragmentMember, describeEtcd, disarmEtcd } from "./etcd-maintenance.js";
import { viewExternalEtcd } from "./external-etcd/steps.js";
import { hardenNode } from "./harden-node.js";
import { checkPodSecurity } from "./hardening/check-pod-security.js";
import { describeHealth } from "./health/survey-health.js";
import { adoptNode, removeSealerClusterfile } from "./kubeadm/adopt.js";
import { renewCertificates, saveCertificateSettings } from "./kubeadm/certificates.js";
import { checkManifests } from "./kubeadm/check-manifests.js";
import { registerMaster } from "./kubeadm/kubeadm.js";
import { unpinApiServer, unpinSettings } from "./kubeadm/unpin-masters.js";
import { updateSettings } from "./kubeadm/update-settings.js";
import { prefetchImages, pullImages, upgradeControlPlane } from "./kubeadm/upgrade.js";
import { ownKubeconfig } from "./kubeconfig.js";
import { namedImages } from "./named-images.js";
import { awaitNodeReady } from "./nodes/await-node-ready.js";
import { refuseBackupOfK0s, runtimeOf } from "./nodes/choose-runtime.js";
import {
  checkRemovalIsSafe,
  deleteAndBarNode,
  deleteNode,
  initCluster,
  joinCluster,
  leaveEtcd,
  resetNode,
} from "./nodes/join-and-leave.js";
import { findLiveKubelets } from "./nodes/live-kubelets.js";
import { moveNode } from "./nodes/move-node.js";
import { ensureNodeSettings } from "./nodes/node-settings.js";
import { restartKubelet } from "./nodes/restart-kubelet.js";
import { requireKubeadmSettings } from "./objects/lost-parts.js";
import { awaitAddons, restoreObjects } from "./objects/restore-objects.js";
import { savingCopies } from "./objects/saved-copies.js";
import { observeCluster } from "./observe-cluster.js";
import { abandonProof, proveNetwork } from "./proof/prove-network.js";
import { restartDns } from "./restart-dns.js";
import { awaitControlPlane, keepEdits, restoreControlPlane, revertKubelet } from "./restore-files.js";
import { revokeEach } from "./roles/caller-roles.js";
import { grantRoles, revokeRoles } from "./roles/oidc-roles.js";
import { beginEndpointChange, checkEndpoint, endEndpointChange, switchEndpoint } from "./rollout/change-endpoint.js";
import {
  beginMaintenance,
  beginTurn,
  checkQuorum,
  controlPlaneGate,
  endMaintenance,
  endTurn,
  maintenanceGate,
  nodeGate,
  uncordon,
} from "./rollout/turns.js";
import { beginSettingsTurn, ensureSettings, switchSettings } from "./settings/settings-steps.js";
import { storageHandlers } from "./storage/handlers.js";
import { describeVolumes, requireNoReplica } from "./storage/local-volumes.js";
import { withDatabase } from "./storage/open-database.js";
import { describeStorage } from "./storage/survey-storage.js";
import { checkCapacity, releaseMachines, reserveMachines, survey, usingMachines } from "./surge/surge-steps.js";

export { loadClient } from "./access/kubernetes-api.js";

const handlers: StepHandlers<"kube"> = {
  init: initCluster,
  "register-master": usingApi(registerMaster),
  "join-master": usingApi(joinCluster),
  "join-worker": usingApi(joinCluster),
  "node-settings": usingApi(ensureNodeSettings),
  "harden-node": hardenNode,
  "check-pod-security": checkPodSecurity,
  "host-settings": ensureSettings,
  "begin-settings-turn": beginSettingsTurn,
  "switch-settings": switchSettings,
  "revoke-roles": usingApi(revokeRoles),
  "grant-roles": usingApi(grantRoles),
  apps: launchAppsStep,
  "await-apps": awaitAppsStep,
  "remove-apps": removeAppsStep,
  "node-ready": usingApi(awaitNodeReady),
  "prove-network": Object.assign(usingApi(proveNetwork), { onCancel: usingApi(abandonProof) }),
  "save-state": usingApi(savingCopies(saveClusterState)),
  "begin-login-change": usingApi(beginLoginChange),
  "end-login-change": usingApi(endLoginChange),
  "safety-check": usingApi(checkRemovalIsSafe),
  drain: Object.assign(
    usingApi((step, api) => requireNoReplica(step, api).then(() => drainHost(step, api))),
    { onCancel: usingApi(abandonDrain) },
  ),
  "leave-etcd": leaveEtcd,
  reset: resetNode,
  "delete-node": usingApi(deleteNode),
  "bar-node": usingApi(deleteAndBarNode),
  kubelet: usingApi(restartKubelet),
  "move-node": moveNode,
  "check-endpoint": checkEndpoint,
  "begin-endpoint-change": usingApi(savingCopies(beginEndpointChange)),
  "switch-endpoint": switchEndpoint,
  "end-endpoint-change": usingApi(endEndpointChange),
  "restart-dns": usingApi(restartDns),
  "renew-certificates": renewCertificates,
  "api-ready": (step) => awaitApiReady(step),
  "save-certificate-settings": usingApi(
    savingCopies((step, api) => requireKubeadmSettings(api).then(() => saveCertificateSettings(step, api))),
  ),
  "prepare-ca": prepareRotation,
  "switch-ca": switchNode,
  "publish-ca": usingApi(savingCopies(publishAuthority)),
  "restart-api-clients": usingApi(restartApiClients),
  "end-ca-stage": endStage,
  "unpack-snapshot": unpackSnapshot,
  "check-restore-room": checkRestoreRoom,
  "stop-master": stopMaster,
  "restore-files": restoreFiles,
  restore: restoreFirstMaster,
  "drop-lost-masters": usingApi(dropLostMasters),
  "upgrade-check": usingApi(checkManifests),
  "begin-upgrade": usingApi(beginUpgrade),
  "prefetch-images": prefetchImages,
  "pull-images": pullImages,
  "update-settings": usingApi(savingCopies(updateSettings)),
  "begin-master-turn": (step) => beginTurn(step, "control-plane"),
  "begin-turn": (step) => beginTurn(step, "kubelet"),
  "upgrade-control-plane": upgradeControlPlane,
  "control-plane-gate": controlPlaneGate,
  "upgrade-node": (step) => runtimeOf(step.recipe).upgrade(step),
  "node-gate": nodeGate,
  "end-turn": usingApi(endTurn),
  "end-upgrade": usingApi(savingCopies(endUpgrade)),
  "reserve-machines": usingMachines(reserveMachines),
  "check-capacity": usingMachines(checkCapacity),
  "release-machines": usingMachines(releaseMachines),
  "adopt-node": usingApi(adoptNode),
  "unpin-settings": usingApi(savingCopies(unpinSettings)),
  "unpin-api-server": (step) => unpinApiServer(step),
  "remove-sealer-clusterfile": usingApi(removeSealerClusterfile),
  "save-clusterfile": usingApi(savingCopies(saveClusterfile)),
  "begin-maintenance": beginMaintenance,
  "quorum-check": checkQuorum,
  "maintenance-gate": maintenanceGate,
  uncordon: usingApi(uncordon),
  "end-maintenance": usingApi(endMaintenance),
  "restore-objects": usingApi(savingCopies(restoreObjects)),
  "await-addons": usingApi(awaitAddons),
  "restore-control-plane": restoreControlPlane,
  "control-plane-ready": awaitControlPlane,
  "revert-kubelet": revertKubelet,
  "keep-edits": keepEdits,
  "etcd-compact": compactEtcd,
  "etcd-defragment": defragmentMember,
  "etcd-disarm": disarmEtcd,
  "share-keys": shareKeys,
  "load-keys": loadKeys,
  "switch-key": usingApi(switchKey),
  "rewrite-secrets": usingApi(rewriteSecrets),
  "drop-old-keys": usingApi(dropOldKeys),
  ...storageHandlers,
};

export async function startKube(context: ServiceContext): Promise<RunningService> {
  const answerFromApi = <Query extends { gateways: Host[] }, Answer>(
    call: LinkCall<Query, Answer>,
    answer: (api: ClusterApi, query: Query) => Promise<Answer>,
  ): void =>
    answerCalls(context, call, (pool, query) =>
      withClusterApi(context, pool, query.gateways, (api) => answer(api, query)),
    );
  answerFromApi(calls.observeCluster, observeCluster);
  answerFromApi(calls.surveyApps, surveyApps);
  answerFromApi(calls.listNamedImages, namedImages);
  answerFromApi(calls.surveyApiClients, describeApiClients);
  answerFromApi(calls.issueKubeconfig, ownKubeconfig);
  answerFromApi(calls.revokeCallers, (api, { removals }) => revokeEach(api, removals));
  answerFromApi(calls.readControlPlane, async (api, { gateways }) => {
    await refuseBackupOfK0s(api.gateway);
    await requireKubeadmSettings(api);
    return readControlPlaneBackup(api, gateways);
  });
  answerFromApi(calls.surveyHealth, (api, { clockOffsetMs }) => describeHealth(api, () => Date.now() + clockOffsetMs));
  answerCalls(context, calls.surveyEtcd, (pool, { gateways }) => describeEtcd(context, pool, gateways));
  answerCalls(context, calls.viewExternalEtcd, (pool, query) => viewExternalEtcd(context, pool, query));
  answerFromApi(calls.surveyKubelets, (api, { nodes }) => findLiveKubelets(api, nodes));
  answerFromApi(calls.surveySecurity, checkBenchmark);
  answerFromApi(calls.surveyVolumes, describeVolumes);
  answerCalls(context, calls.surveyEncryption, (pool, query) => describeEncryption(context, pool, query));
  answerCalls(context, calls.surveyMachines, (pool, { gateways, surge: asked }) => {
    const { surge } = policyOf({ surge: asked });
    return withAnyApi(context, { pool, gateways, kubeconfig: surge.kubeconfig }, (api) => survey(api, surge));
  });
  answerCalls(context, calls.surveyStorage, (pool, { gateways, holder, goal: asked, access: given }) => {
    const [goal, access] = [storageGoalCodec.create(asked), storageAccessCodec.create(given)];
    return withAnyApi(context, { pool, gateways, kubeconfig: access.kubeconfig }, (api) =>
      withDatabase(api, goal.workload, access, (opened) => describeStorage(opened, goal, holder)),
    );
  });
  answerDownloads(context, calls.downloadSnapshot, async function* (pool, { gateways }) {
    // A master whose API answers has an etcd member that is in contact with the others.
    yield* streamSnapshot(await withClusterApi(context, pool, gateways, async (api) => api.gateway));
  });
  const worker = new StepWorker(context, "kube", handlers, throughHostAgent(context));
  await worker.start();
  return { isReady: worker.isReady, drain: () => worker.drain(), close: async () => undefined };
}
