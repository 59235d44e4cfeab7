import * as codecs from "../contracts/codecs.js";
import type * as v1 from "../contracts/types.js";
import type { LinkCall } from "./link-call.js";
import type { LinkAddress } from "./open-link.js";

/** Opened with a TunnelRequest. */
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

export const observeCluster: LinkCall<v1.ClusterQuery, v1.LiveCluster> = {
  service: "kube",
  method: "observe",
  request: codecs.clusterQueryCodec,
  response: codecs.liveClusterCodec,
};

export const readKubeconfig: LinkCall<v1.ClusterQuery, v1.AdminKubeconfig> = {
  service: "kube",
  method: "kubeconfig",
  request: codecs.clusterQueryCodec,
  response: codecs.adminKubeconfigCodec,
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
