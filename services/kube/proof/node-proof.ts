import type { V1Node, V1Pod, V1Service } from "@kubernetes/client-node";
import { codeOf } from "../../../lib/errors.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { Step } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { reasonOf, SERVER_ERROR } from "../access/kubernetes-api.js";
import { describeNode, isNodeReady, nodeNamed, ownNode, readyMessageOf } from "../cluster/nodes.js";
import { isPodReady, podsOn, podsOnUnreadyNodes, replacePods } from "../cluster/pods.js";
import { dnsPodsOf, failedLookup, unreadyDns } from "./cluster-dns.js";
import { type NetworkParts, networkDaemonsIn, readNetworkParts, unreadyNetworkDaemon } from "./network-parts.js";
import { isBackingOff, type Obstacle, obstacle, unreadyPod } from "./obstacles.js";
import type { Probes } from "./probes.js";
import { ABSENT, likelyCause, Traffic } from "./traffic.js";

export interface HostNetworking {
  hasCniConfig: boolean;
  /** Empty if the host has no pause image. */
  pauseImage: string;
}

const CLOSED_PORT = 9;
// A peer may have died a moment ago, and then its Node still says Ready.
const PEER_WAIT_MS = 30_000;
const PROBE = "PROBE_NOT_READY";
const NO_PROCESS: Obstacle = obstacle(PROBE, {
  message: "the probe pod's container has no process in a network namespace of its own on this host",
  next: "check the container runtime; if it runs every pod in a virtual machine, give `--waive pod-network`",
});

const nodeOf = ({ spec }: V1Pod): string => spec?.nodeName ?? "";
const addressesOf = ({ status }: V1Pod): string[] => status?.podIPs?.flatMap(({ ip }) => ip ?? []) ?? [];
const isRunning = (pod: V1Pod): boolean => isPodReady(pod) && addressesOf(pod).length > 0;
const foundNoRoom = ({ status }: V1Pod): boolean => status?.reason === "OutOfpods";

/** The proof of one node. Each call of `check` continues from what the earlier calls have proved. */
export class NodeProof {
  private readonly traffic: Traffic;
  private nodeName = "";
  private parts: NetworkParts | undefined;
  private peers: V1Node[] = [];
  private peersAwaitedSince: number | undefined;
  private hasReachedPeers = false;
  private hasFailedToResolve = false;
  private readonly hasRestarted = { daemons: false, dns: false };

  constructor(
    private readonly step: Step,
    private readonly api: ClusterApi,
    private readonly probes: Probes,
    private readonly host: HostNetworking,
  ) {
    this.traffic = new Traffic((script) => step.read(script));
  }

  /** Returns undefined once everything is proved. */
  async check(): Promise<Obstacle | undefined> {
    const { step, api } = this;
    if (!this.parts?.podNetwork.length) this.parts = await readNetworkParts(api);
    const { parts } = this;
    this.nodeName ||= describeNode(await ownNode(step, api)).name;
    const name = this.nodeName;
    const node = await api.core.readNode({ name });
    const pods = await podsOn(api, name);
    await this.restartOnce("daemons", networkDaemonsIn(parts, pods));
    const daemon = unreadyNetworkDaemon(api, parts, node, pods);
    if (!parts.expectsPodNetwork && !this.host.hasCniConfig)
      return daemon ?? this.pass("The cluster has no pod network, so neither DNS nor pods' traffic is tried.");
    if (!isNodeReady(node)) {
      const output = readyMessageOf(node);
      const next = "read `journalctl -u kubelet` on the host";
      return daemon ?? obstacle("NODE_NOT_READY", { message: "the node is not Ready", output, next }, true);
    }
    // The probes start while the daemons become ready.
    const probes = await this.startProbes(name);
    if (daemon) return daemon;
    if (!Array.isArray(probes)) return probes;
    const own = probes.find(({ spec }) => spec?.nodeName === name);
    if (!own) return NO_PROCESS;
    if (!isRunning(own) && !foundNoRoom(own)) return unreadyPod(api, PROBE, "the probe", own);
    // Traffic comes first: where it is blocked, CoreDNS may fail for that reason alone.
    const others = probes.filter((probe) => probe !== own && !foundNoRoom(probe));
    return (await this.reachPeers(own, others)) ?? this.resolveName(own, parts);
  }

  private pass(note: string): undefined {
    this.step.note(note);
    return undefined;
  }

  /** Without a restart, a run after the cause was fixed would fail while the pod is still in its back-off. */
  private async restartOnce(kind: "daemons" | "dns", pods: V1Pod[]): Promise<void> {
    if (!this.hasRestarted[kind])
      await replacePods(this.step, this.api, pods.filter(isBackingOff), "which has failed to start");
    this.hasRestarted[kind] = true;
  }

  private async readPeers(own: string): Promise<V1Node[]> {
    const names = INPUT.peers.read(this.step).filter((name) => name && name !== own);
    const named = await Promise.all(names.map((name) => nodeNamed(this.api, name)));
    // The plan cannot know the names that hooks give to hosts.
    const areUnknown = names.length > 0 && !named.some(Boolean);
    const nodes = areUnknown ? (await this.api.core.listNode({ limit: names.length + 1 })).items : named;
    return nodes.flatMap((node) => (node && isNodeReady(node) && node.metadata?.name !== own ? node : []));
  }

  private async startProbes(own: string): Promise<V1Pod[] | Obstacle> {
    const { pauseImage } = this.host;
    if (!pauseImage) {
      const next = "pull the runtime's sandbox image on the host, or give `--waive pod-network`";
      return obstacle(PROBE, { message: "the host has no pause image for a probe pod", next });
    }
    // A peer that goes down meanwhile drops out.
    this.peers = this.hasReachedPeers ? [] : await this.readPeers(own);
    const nodes = [own, ...this.peers.map((peer) => describeNode(peer).name)];
    return this.probes.ensure(nodes, pauseImage, this.step.remainingSeconds).catch((error: unknown) => {
      const status = codeOf(error);
      // An admission webhook that does not answer gives a server error, and may be one of the pods that have no network.
      if (typeof status !== "number" || (status >= SERVER_ERROR && !/webhook/.test(reasonOf(error)))) throw error;
      const next = "admit the pods labelled slipway.io/probe in kube-system, or give `--waive pod-network`";
      return obstacle(PROBE, { message: "the API refuses the probe pod", output: reasonOf(error), next });
    });
  }

  private async reachPeers(own: V1Pod, others: V1Pod[]): Promise<Obstacle | undefined> {
    if (this.hasReachedPeers) return undefined;
    const running = others.filter(isRunning);
    const late = others.find((probe) => !isRunning(probe));
    this.peersAwaitedSince ??= performance.now();
    if (late && (running.length === 0 || performance.now() - this.peersAwaitedSince < PEER_WAIT_MS))
      return unreadyPod(this.api, PROBE, "the probe on another node", late);

    if (running.length === 0) {
      this.hasReachedPeers = true;
      return this.pass("No other node can run a pod, so no traffic between nodes is tried.");
    }
    const from = foundNoRoom(own) ? `${nodeOf(own)}, which has no room for a pod,` : `a pod on ${nodeOf(own)}`;
    const addresses = running.flatMap(addressesOf);
    const unreached = await this.traffic.findUnreached(containerOf(own), addresses, CLOSED_PORT);
    if (unreached === ABSENT) return NO_PROCESS;
    if (unreached) {
      const { peer, between } = this.pathTo(unreached.address, running);
      const { cause, next } = likelyCause(unreached, between);
      const message = `the pod network does not work: ${from} cannot reach a pod on ${peer} (${unreached.address}); ${cause}`;
      return obstacle("PODS_UNREACHABLE", { message, next, output: unreached.route });
    }
    // The host's own MTU says nothing about its pods'.
    const blackHole = foundNoRoom(own) ? undefined : await this.sendFullSizePackets(own, running);
    if (blackHole) return blackHole;
    this.hasReachedPeers = true;
    if (late) this.step.note(`Left out ${nodeOf(late)}, whose probe has not started.`);
    return this.pass(`Proved: ${from} reaches pods on ${running.map(nodeOf).sort().join(", ")}.`);
  }

  /** Finds an MTU black hole: a path that carries small packets, and drops large ones without telling the sender. */
  private async sendFullSizePackets(own: V1Pod, others: V1Pod[]): Promise<Obstacle | undefined> {
    const paths = await this.traffic.measurePackets(containerOf(own), others.flatMap(addressesOf), CLOSED_PORT);
    if (paths === ABSENT) return NO_PROCESS;
    const answered = paths.filter(({ largestBytes }) => largestBytes > 0);
    const [narrowest] = answered
      .filter(({ mtu, largestBytes }) => largestBytes < mtu)
      .sort((a, b) => a.largestBytes - b.largestBytes);
    if (narrowest) {
      const { address, mtu, largestBytes } = narrowest;
      const { peer, between } = this.pathTo(address, others);
      return obstacle("POD_MTU_TOO_LARGE", {
        message: `the pod network loses large packets: a pod on ${nodeOf(own)} has an MTU of ${mtu}, but the largest packet that reaches a pod on ${peer} (${address}) has about ${largestBytes} bytes`,
        next: `set the pod network's MTU to ${largestBytes} or less on every node and recreate the pods, or raise the MTU of the network between ${between} by ${mtu - largestBytes}`,
      });
    }
    const silent = paths.filter((path) => !answered.includes(path)).map(({ address }) => address);
    if (silent.length > 0) this.step.note(`The MTU is not checked towards ${silent.join(", ")}: no ICMP comes back.`);
    if (answered.length === 0) return undefined;
    return this.pass(`Proved: full-size packets of ${Math.min(...answered.map(({ mtu }) => mtu))} bytes get through.`);
  }

  /** The Node of the probe that has `address`, and the two hosts' addresses as a phrase. */
  private pathTo(address: string, probes: V1Pod[]): { peer: string; between: string } {
    const peer = probes.find((probe) => addressesOf(probe).includes(address))?.spec?.nodeName ?? "";
    const peerAddress = this.peers.map(describeNode).find(({ name }) => name === peer)?.address;
    return { peer, between: `${this.step.host.address} and ${peerAddress}` };
  }

  private async resolveName(own: V1Pod, { dns, kubeProxy }: NetworkParts): Promise<Obstacle | undefined> {
    const { api, traffic } = this;
    if (!dns) return this.pass("The cluster has no DNS Service, so no name is resolved.");
    const target = await api.core.readNamespacedService({ name: "kubernetes", namespace: "default" });
    const pods = await dnsPodsOf(api, dns);
    if (!kubeProxy && !pods.some(isPodReady) && !(await this.reachesService(own, target)))
      return this.pass("Neither kube-proxy nor anything else serves Services, so no name is resolved.");
    await this.restartOnce("dns", pods);
    // Both of kubeadm's DNS pods often share a node. If it dies, Kubernetes waits five minutes before it replaces them.
    if (this.hasFailedToResolve || !pods.some(isPodReady))
      await replacePods(this.step, api, await podsOnUnreadyNodes(api, pods), "whose node is down");
    const unready = unreadyDns(api, dns, pods, own.spec?.nodeName ?? "");
    const pod = pods.find(isPodReady);
    if (unready || !pod) return unready;
    if (foundNoRoom(own)) return this.pass("CoreDNS is ready. The node has no room for a pod, so no name is resolved.");

    const askAt = (at?: string): ReturnType<Traffic["lookUp"]> =>
      traffic.lookUp(containerOf(own), target.spec?.clusterIP ?? "", at);
    const lookup = await askAt();
    if (lookup === ABSENT) return NO_PROCESS;
    this.hasFailedToResolve = lookup.fault !== "";
    if (lookup.fault) return failedLookup(api, { lookup, service: dns, pod, askAt });
    return this.pass(`Proved: a pod resolves ${lookup.name} at ${lookup.server}.`);
  }

  /** Cilium and others take kube-proxy's place. With nothing in its place, CoreDNS cannot even reach the API. */
  private async reachesService(own: V1Pod, { spec }: V1Service): Promise<boolean> {
    const [address, port] = [spec?.clusterIP ?? "", spec?.ports?.[0]?.port ?? 0];
    const call = async (): Promise<boolean> => !(await this.traffic.findUnreached(containerOf(own), [address], port));
    // A failed call raises the timeout, so the second one waits longer.
    return (await call()) || call();
  }
}

/** Returns no id for a probe that the kubelet had no room for, whose traffic is sent from the host. */
function containerOf(probe: V1Pod): string {
  return foundNoRoom(probe)
    ? ""
    : (probe.status?.containerStatuses?.[0]?.containerID ?? "none").replace(/^.*:\/\//, "");
}
