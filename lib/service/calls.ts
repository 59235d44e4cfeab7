import { codec } from "../contracts/codec.js";
import * as codecs from "../contracts/codecs.js";
import { clusterQueryCodec, replicasQueryCodec, runRequestCodec, runResponseCodec } from "../contracts/codecs.js";
import type * as v1 from "../contracts/types.js";
import type { LinkCall, LinkDownload, LinkUpload } from "./link-calls.js";
import type { LinkAddress } from "./open-link.js";

/** A tunnel is opened with a TunnelRequest. */
export const tunnel: LinkAddress = { service: "host-agent", method: "tunnel" };

export const runScript: LinkCall<v1.RunRequest, v1.RunResponse> = {
  service: "host-agent",
  method: "run",
  request: codecs.runRequestCodec,
  response: codecs.runResponseCodec,
};

export const observeHost: LinkCall<v1.Host, v1.HostObservation> = {
  service: "host-agent",
  method: "observe",
  request: codecs.hostCodec,
  response: codecs.hostObservationCodec,
};

export const probeHost: LinkCall<v1.ProbeRequest, v1.Probe> = {
  service: "host-agent",
  method: "probe",
  request: codecs.probeRequestCodec,
  response: codecs.probeCodec,
};

export const observeCluster: LinkCall<v1.ClusterQuery, v1.LiveCluster> = {
  service: "kube",
  method: "observe",
  request: codecs.clusterQueryCodec,
  response: codecs.liveClusterCodec,
};

export const issueKubeconfig: LinkCall<v1.KubeconfigQuery, v1.AdminKubeconfig> = {
  service: "kube",
  method: "kubeconfig",
  request: codecs.kubeconfigQueryCodec,
  response: codecs.adminKubeconfigCodec,
};

export const revokeCallers: LinkCall<v1.RevocationQuery, v1.RevokedCallers> = {
  service: "kube",
  method: "revoke",
  request: codecs.revocationQueryCodec,
  response: codecs.revokedCallersCodec,
};

export const findImageHolder: LinkCall<v1.Nothing, v1.ImageHolder> = {
  service: "registry",
  method: "holder",
  request: codecs.nothingCodec,
  response: codecs.imageHolderCodec,
};

export const lockMaster: LinkCall<v1.LockRequest, v1.LockResponse> = {
  service: "host-agent",
  method: "lock",
  request: codecs.lockRequestCodec,
  response: codecs.lockResponseCodec,
};

export const pipeScripts: LinkCall<v1.PipeRequest, v1.PipeResponse> = {
  service: "host-agent",
  method: "pipe",
  request: codecs.pipeRequestCodec,
  response: codecs.pipeResponseCodec,
};

export const observeReplica: LinkCall<v1.ReplicaQuery, v1.Replica> = {
  service: "registry",
  method: "observe",
  request: codecs.replicaQueryCodec,
  response: codecs.replicaCodec,
};

/** The response is empty if the host has no registry CA. */
export const readRegistryAuthority: LinkCall<v1.ReplicaQuery, v1.CertificateAuthority> = {
  service: "registry",
  method: "authority",
  request: codecs.replicaQueryCodec,
  response: codecs.certificateAuthorityCodec,
};

export const readControlPlane: LinkCall<v1.ClusterQuery, v1.ControlPlaneBackup> = {
  service: "kube",
  method: "control-plane",
  request: codecs.clusterQueryCodec,
  response: codecs.controlPlaneBackupCodec,
};

/** The stream has the snapshot's size in 8 bytes, and then the snapshot. */
export const downloadSnapshot: LinkDownload<v1.ClusterQuery> = {
  service: "kube",
  method: "snapshot",
  request: codecs.clusterQueryCodec,
};

export const surveyKubelets: LinkCall<v1.KubeletQuery, v1.KubeletSurvey> = {
  service: "kube",
  method: "kubelets",
  request: codecs.kubeletQueryCodec,
  response: codecs.kubeletSurveyCodec,
};

export const surveyEncryption: LinkCall<v1.EncryptionQuery, v1.EncryptionSurvey> = {
  service: "kube",
  method: "encryption",
  request: codecs.encryptionQueryCodec,
  response: codecs.encryptionSurveyCodec,
};

/** The call fails unless the host agent has, or can fetch, the age program for those architectures. */
export const prepareAge: LinkCall<v1.AgeQuery, v1.Nothing> = {
  service: "host-agent",
  method: "age",
  request: codecs.ageQueryCodec,
  response: codecs.nothingCodec,
};

export const surveyMachines: LinkCall<v1.MachineQuery, v1.MachineSurvey> = {
  service: "kube",
  method: "machines",
  request: codecs.machineQueryCodec,
  response: codecs.machineSurveyCodec,
};

export const surveyStorage: LinkCall<v1.StorageQuery, v1.StorageSurvey> = {
  service: "kube",
  method: "storage",
  request: codecs.storageQueryCodec,
  response: codecs.storageSurveyCodec,
};

export const surveyVolumes: LinkCall<v1.VolumeQuery, v1.VolumeSurvey> = {
  service: "kube",
  method: "volumes",
  request: codecs.volumeQueryCodec,
  response: codecs.volumeSurveyCodec,
};

/** Streams what a script prints, of any size. The stream ends in an error unless the script succeeds. */
export const downloadOutput: LinkDownload<v1.RunRequest> = {
  service: "host-agent",
  method: "output",
  request: codecs.runRequestCodec,
};

/** Streams tar archives, one after another, that together hold the contents of all the replicas. */
export const downloadRegistry: LinkDownload<v1.ReplicasQuery> = {
  service: "registry",
  method: "contents",
  request: codecs.replicasQueryCodec,
};

// The calls below implement RegistryService.

export const pushToReplicas: LinkCall<v1.PushQuery, v1.RegistryImages> = {
  service: "registry",
  method: "push",
  request: codec("PushQuery"),
  response: codec("RegistryImages"),
};

export const listReplicas: LinkCall<v1.ReplicasQuery, v1.RegistryImages> = {
  service: "registry",
  method: "list",
  request: replicasQueryCodec,
  response: codec("RegistryImages"),
};

export const pruneReplicas: LinkCall<v1.PruneQuery, v1.PruneRegistryResponse> = {
  service: "registry",
  method: "prune",
  request: codec("PruneQuery"),
  response: codec("PruneRegistryResponse"),
};

/** Lists the container images that the cluster's objects name. */
export const listNamedImages: LinkCall<v1.ClusterQuery, v1.ImageNames> = {
  service: "kube",
  method: "named-images",
  request: clusterQueryCodec,
  response: codec("ImageNames"),
};

/** Runs a script with the uploaded data on its standard input. */
export const feedScript: LinkUpload<v1.RunRequest, v1.RunResponse> = {
  service: "host-agent",
  method: "feed",
  request: runRequestCodec,
  response: runResponseCodec,
};
