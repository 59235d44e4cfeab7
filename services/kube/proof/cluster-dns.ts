import type { V1Pod, V1Service } from "@kubernetes/client-node";
import type { KubernetesApi } from "../access/kubernetes-api.js";
import { isFinished, isPodReady, isTerminating, nameOf, placeOf, podsLabelled } from "../cluster/pods.js";
import { type Explanation, lastLogLines, type Obstacle, obstacle, unreadyPod } from "./obstacles.js";
import { ABSENT, type Lookup } from "./traffic.js";

export async function dnsPodsOf(api: KubernetesApi, service: V1Service): Promise<V1Pod[]> {
  const pods = await podsLabelled(api, placeOf(service).namespace, service.spec?.selector);
  return pods.filter((pod) => !isTerminating(pod) && !isFinished(pod));
}

/** One CoreDNS pod must be ready, and so must every one on `node`. A replica elsewhere does not fail this node. */
export function unreadyDns(api: KubernetesApi, service: V1Service, pods: V1Pod[], node: string): Obstacle | undefined {
  if (pods.length === 0) {
    const message = `CoreDNS is not ready: the Service ${nameOf(service)} has no pods`;
    return obstacle("DNS_NOT_READY", { message, next: "see `kubectl -n kube-system describe deployment coredns`" });
  }
  const counted = pods.some(isPodReady) ? pods.filter(({ spec }) => spec?.nodeName === node) : pods;
  const [unready] = counted
    .filter((pod) => !isPodReady(pod))
    // A scheduled pod explains more than a pending one, so it comes first.
    .sort((a, b) => Number(!a.spec?.nodeName) - Number(!b.spec?.nodeName));
  return unready && unreadyPod(api, "DNS_NOT_READY", "CoreDNS", unready);
}

export interface FailedLookup {
  lookup: Lookup;
  service: V1Service;
  /** A ready pod of the Service. */
  pod: V1Pod;
  /** Sends the same query from the same probe to another server. */
  askAt(address: string): Promise<Lookup | typeof ABSENT>;
}

async function diagnose(
  api: KubernetesApi,
  { lookup, service, pod, askAt }: FailedLookup,
): Promise<{ cause: string; next: string; output?: string }> {
  const addresses = service.spec?.clusterIPs ?? [];
  const direct = lookup.isAnswered ? lookup : await askAt(pod.status?.podIP ?? "");
  const where = `CoreDNS's pod ${nameOf(pod)} on ${pod.spec?.nodeName}`;
  if (direct === ABSENT || !direct.isAnswered) {
    const next = "allow UDP port 53 to that pod, in NetworkPolicies and in the firewalls between the nodes";
    return { cause: `${where} does not answer either`, next, output: await lastLogLines(api, pod) };
  }
  if (!addresses.includes(lookup.server)) {
    const cause = `the kubelet gives pods that name server, but the Service ${nameOf(service)} is at ${addresses.join(", ")}`;
    return { cause, next: "correct clusterDNS in the KubeletConfiguration, or the server that it names" };
  }
  if (direct.fault) {
    const next = "check the ConfigMap kube-system/coredns, and that the kubelet's clusterDomain is the domain in it";
    return { cause: "CoreDNS does not know the name", next, output: await lastLogLines(api, pod) };
  }
  const next = "read kube-proxy's log on this node, and check that net.bridge.bridge-nf-call-iptables is 1 there";
  return { cause: `${where} answers at its own address, so this node does not forward to Services`, next };
}

export function failedLookup(api: KubernetesApi, failure: FailedLookup): Obstacle {
  const { name, server, fault } = failure.lookup;
  if (!name || !server) {
    return obstacle("DNS_LOOKUP_FAILED", {
      message: "a pod on this node cannot resolve Services' names: its resolv.conf lacks the cluster's DNS",
      next: "set clusterDNS and clusterDomain in the KubeletConfiguration",
    });
  }
  return {
    code: "DNS_LOOKUP_FAILED",
    isStarting: false,
    async explain(): Promise<Explanation> {
      const { cause, ...rest } = await diagnose(api, failure);
      return { message: `a pod on this node cannot resolve ${name} (${fault} from ${server}); ${cause}`, ...rest };
    },
  };
}
