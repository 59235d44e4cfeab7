import type { Change, Problem } from "../../../../../lib/contracts/types.js";
import { asError, asWarning, SlipwayError } from "../../../../../lib/errors.js";
import type { Observed } from "../../../cluster/observed.js";
import { draftToShow } from "../../../engine/make-plan.js";
import { unfinishedUpgrade } from "../../../planning/check-cluster.js";
import type { Task } from "../../../planning/workflow.js";

/** What each action of a plan means as a problem. An action that only accompanies others has no row. */
const DRIFT: Record<string, string> = {
  install: "the install has not finished",
  "add-master": "this master has not joined, or has to join again",
  "add-worker": "this worker has not joined, or has to join again",
  "remove-master": "the cluster has a master here that is not listed as one, or whose machine was replaced",
  "remove-worker": "the cluster has a worker here that is not listed as one, or whose machine was replaced",
  "change-endpoint": "the controlPlaneEndpoint differs from the Clusterfile's, or its change has not finished",
  relabel: "the Node's roles, labels or taints differ from the Clusterfile's",
  "update-files": "the host's Configs or rendered templates differ from the Clusterfile's",
  "update-endpoints": "the host's list of masters, replicas or aliases is out of date, or a file of it is missing",
  repair: "parts of the node are stopped or missing",
  "add-replica": "this master should have a replica of the registry",
  "repair-replica": "this master's replica of the registry needs repair",
  "registry-login": "the registry's login differs from the Clusterfile's, or its change has not finished",
  "remove-replica": "this master has a replica of the registry that is not wanted",
  upgrade: "the cluster runs another image than the Clusterfile's",
  "update-settings": "the cluster has other settings for Kubernetes than the Clusterfile's",
  "upgrade-control-plane": "this master's control plane has another version or other settings",
  "upgrade-node": "the kubelet has another version, other files or other settings",
  "snapshot-timer": "the snapshot timer is stopped, or differs from the Clusterfile's",
  "virtual-ip": "keepalived is stopped, or its virtual IP or its list of masters is out of date",
  "unpin-settings": "kubeadm's settings name particular masters, which a new master would depend on",
  "unpin-api-server": "this master's API server depends on another master",
  "remove-configmap": "the ConfigMap kube-system/sealer-clusterfile holds the hosts' SSH passwords",
  "open-ports": "the cluster's rules in the host's firewall are missing or out of date",
  "prove-network": "an operation changed this node, and ended before its pods were seen to reach DNS and other nodes",
  "update-network": "Slipway's settings for /etc/hosts, the resolver and no_proxy are missing or out of date",
  "restart-kubelet": "the kubelet has to restart",
  "restart-containerd": "containerd has to restart",
  "restart-dns": "CoreDNS has to restart",
  "launch-app": "an app has to be launched",
  "remove-app": "the cluster has an app that has left spec.apps",
  "renew-certificates": "the API server's certificate has to be renewed",
  "grant-role": "a binding of spec.api.oidc is missing",
  "revoke-role": "the cluster has a binding for OIDC that the Clusterfile does not",
  "harden-node": "the host lacks a part of the security profile",
  "host-config": "the host's settings differ from its hostConfig",
  "activate-configs": "a changed Config is not live yet",
  "restore-object": "an object that the cluster needs is missing",
  "scale-dns": "CoreDNS has been scaled to 0",
  "restore-file": "this master lacks a file of its control plane",
  "revert-kubelet": "the kubelet's settings are not those that it was given",
};

/** These actions bring back something that does not work. Under any other drift, the cluster works as it did. */
const ERRORS = ["install", "add-master", "add-worker", "repair", "repair-replica", "open-ports", "prove-network"];
const isError = (action: string): boolean => ERRORS.includes(action) || /^(restore-|scale-dns|revert-)/.test(action);

function problemOf({ action, host, detail }: Change): Problem[] {
  if (!DRIFT[action]) return [];
  const isExplained = detail && /repair|renew|-app$|restart|restore|revert|config|harden|-role$/.test(action);
  const message = `${DRIFT[action]}${isExplained ? `: ${detail}` : ""}`;
  return [
    (isError(action) ? asError : asWarning)({ code: "DRIFT", host, message, next: "run `slipway apply -f FILE`" }),
  ];
}

/** What `apply` would change, or why it would refuse. */
export function driftOf(task: Task, observed: Observed): { drift: Change[]; problems: Problem[] } {
  const state = observed.live?.state;
  if (state?.upgrade) return { drift: [], problems: [asError(unfinishedUpgrade(state, state.upgrade))] };
  try {
    const { changes } = draftToShow(task, observed).plan;
    return { drift: changes, problems: changes.flatMap(problemOf) };
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    return { drift: [], problems: error.problems.map(asError) };
  }
}
