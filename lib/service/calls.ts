// The calls that services make to each other over links. Each names the service that answers it.
import type { Codec } from "../contracts/codec.js";
import * as codecs from "../contracts/codecs.js";
import type { WorkerService } from "../contracts/phases.js";
import type { LinkAddress, LinkCall, LinkDownload } from "./link-calls.js";

function call<In, Out>(
  service: WorkerService,
  method: string,
  request: Codec<In>,
  response: Codec<Out>,
): LinkCall<In, Out> {
  return { service, method, request, response };
}

function download<In>(service: WorkerService, method: string, request: Codec<In>): LinkDownload<In> {
  return { service, method, request };
}

/** A tunnel is opened with a TunnelRequest. */
export const tunnel: LinkAddress = { service: "host-agent", method: "tunnel" };
export const runScript = call("host-agent", "run", codecs.runRequestCodec, codecs.runResponseCodec);
export const observeHost = call("host-agent", "observe", codecs.hostCodec, codecs.hostObservationCodec);
export const probeHost = call("host-agent", "probe", codecs.probeRequestCodec, codecs.probeCodec);
export const resolveNames = call("host-agent", "resolve", codecs.nameQueryCodec, codecs.resolvedNamesCodec);
export const observeCluster = call("kube", "observe", codecs.clusterQueryCodec, codecs.liveClusterCodec);
export const issueKubeconfig = call("kube", "kubeconfig", codecs.kubeconfigQueryCodec, codecs.adminKubeconfigCodec);
export const revokeCallers = call("kube", "revoke", codecs.revocationQueryCodec, codecs.revokedCallersCodec);
export const findImageHolder = call("registry", "holder", codecs.nothingCodec, codecs.imageHolderCodec);
export const lockMaster = call("host-agent", "lock", codecs.lockRequestCodec, codecs.lockResponseCodec);
export const pipeScripts = call("host-agent", "pipe", codecs.pipeRequestCodec, codecs.pipeResponseCodec);
export const observeReplica = call("registry", "observe", codecs.replicaQueryCodec, codecs.replicaCodec);

/** The response is empty if the host has no registry CA. */
export const readRegistryAuthority = call(
  "registry",
  "authority",
  codecs.replicaQueryCodec,
  codecs.certificateAuthorityCodec,
);
export const readControlPlane = call("kube", "control-plane", codecs.clusterQueryCodec, codecs.controlPlaneBackupCodec);

/** The stream has the snapshot's size in 8 bytes, and then the snapshot. */
export const downloadSnapshot = download("kube", "snapshot", codecs.clusterQueryCodec);
export const surveyKubelets = call("kube", "kubelets", codecs.kubeletQueryCodec, codecs.kubeletSurveyCodec);
export const surveyApps = call("kube", "apps", codecs.appQueryCodec, codecs.appSurveyCodec);
export const surveyHealth = call("kube", "health", codecs.healthQueryCodec, codecs.healthSurveyCodec);
export const surveyApiClients = call("kube", "api-clients", codecs.clusterQueryCodec, codecs.apiClientSurveyCodec);
export const surveySecurity = call("kube", "security", codecs.securityQueryCodec, codecs.securitySurveyCodec);
export const surveyEtcd = call("kube", "etcd", codecs.clusterQueryCodec, codecs.etcdSurveyCodec);
export const viewExternalEtcd = call(
  "kube",
  "external-etcd",
  codecs.externalEtcdQueryCodec,
  codecs.externalEtcdViewCodec,
);
export const surveyEncryption = call("kube", "encryption", codecs.encryptionQueryCodec, codecs.encryptionSurveyCodec);

/** The call fails unless the host agent has, or can fetch, the age program for those architectures. */
export const prepareAge = call("host-agent", "age", codecs.ageQueryCodec, codecs.nothingCodec);
export const surveyMachines = call("kube", "machines", codecs.machineQueryCodec, codecs.machineSurveyCodec);
export const surveyStorage = call("kube", "storage", codecs.storageQueryCodec, codecs.storageSurveyCodec);
export const surveyVolumes = call("kube", "volumes", codecs.volumeQueryCodec, codecs.volumeSurveyCodec);

/** Streams what a script prints, of any size. The stream ends in an error unless the script succeeds. */
export const downloadOutput = download("host-agent", "output", codecs.runRequestCodec);

/** Streams tar archives, one after another, that together hold the contents of all the replicas. */
export const downloadRegistry = download("registry", "contents", codecs.replicasQueryCodec);

// The calls below implement RegistryService.

export const pushToReplicas = call("registry", "push", codecs.pushQueryCodec, codecs.registryImagesCodec);
export const listReplicas = call("registry", "list", codecs.replicasQueryCodec, codecs.registryImagesCodec);
export const pruneReplicas = call("registry", "prune", codecs.pruneQueryCodec, codecs.pruneRegistryResponseCodec);

/** Lists the container images that the cluster's objects name. */
export const listNamedImages = call("kube", "named-images", codecs.clusterQueryCodec, codecs.imageNamesCodec);

/** Runs a script with the uploaded data on its standard input. */
export const feedScript = call("host-agent", "feed", codecs.runRequestCodec, codecs.runResponseCodec);
