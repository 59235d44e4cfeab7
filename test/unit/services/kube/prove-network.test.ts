import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { toFailure } from "../../../../lib/errors.js";
import { proveNetwork } from "../../../../services/kube/proof/prove-network.js";
import { faultOfReply, likelyCause } from "../../../../services/kube/proof/traffic.js";

// test/long/proof has the real cluster. These are the clusters that the lab cannot make, or only slowly.
const READY = { conditions: [{ type: "Ready", status: "True" }] };
// A reply with one question and one address record, for 10.96.0.1.
const ANSWER = Buffer.from("535785800001000100000000016b0000010001c00c000100010000000000040a600001", "hex");

const daemonSet = (name, volumes = []) => ({
  metadata: { name, uid: name },
  spec: { template: { spec: { volumes } } },
});
const KUBE_PROXY = daemonSet("kube-proxy");
const FLANNEL = daemonSet("flannel", [{ name: "config", hostPath: { path: "/etc/cni/net.d" } }]);
const DNS = { metadata: { name: "kube-dns" }, spec: { selector: { app: "dns" }, clusterIPs: ["10.96.0.10"] } };
const pod = (owner, status = READY, nodeName = "own") => ({
  metadata: { namespace: "kube-system", name: `${owner}-x`, ownerReferences: [{ uid: owner, controller: true }] },
  spec: { nodeName, containers: [{ name: "main" }] },
  status,
});
const waiting = (reason, more = {}) => ({
  containerStatuses: [{ name: "main", image: "hub/coredns:v9", state: { waiting: { reason } }, ...more }],
});
const CRASHING = waiting("CrashLoopBackOff", { restartCount: 5, lastState: { terminated: { exitCode: 1 } } });
const UNSCHEDULED = { conditions: [{ type: "PodScheduled", message: "1 node(s) had untolerated taint" }] };

async function prove(differences) {
  const cluster = {
    ...{ daemonSets: [KUBE_PROXY, FLANNEL], deployments: [], services: [DNS], dnsPods: [pod("dns")] },
    ...{ pods: [pod("kube-proxy"), pod("flannel")], probeStatus: {}, readyNodes: ["own", "peer"], hasCni: true },
    reach: () => "reached",
    sizes: "1450 1450",
    ask: () => `asked\n10.96.0.10\nkubernetes.default.svc.k\n${ANSWER.toString("base64")}`,
    ...differences,
  };
  // Each look at the node takes ten seconds of the step's five minutes.
  let now = 0;
  vi.spyOn(performance, "now").mockImplementation(() => now);
  vi.spyOn(Date, "now").mockImplementation(() => now);
  const seen = { probes: [], job: undefined, annotations: {}, deleted: [], notes: "" };
  const list = (items) => async () => ({ items });
  const core = {
    readNode: async ({ name }) => ({
      metadata: { name, annotations: seen.annotations },
      status: { ...(cluster.readyNodes.includes(name) && READY), addresses: [{ type: "InternalIP", address: name }] },
    }),
    patchNode: async ({ body }) => (seen.annotations = body.metadata.annotations),
    listNamespacedService: list(cluster.services),
    readNamespacedService: async () => ({ spec: { clusterIP: "10.96.0.1", ports: [{ port: 443 }] } }),
    listPodForAllNamespaces: async () => {
      now += 10_000;
      return { items: cluster.pods };
    },
    listNamespacedPod: async ({ labelSelector }) => ({
      items: labelSelector === "app=dns" ? cluster.dnsPods : seen.probes.filter(isSelectedBy(labelSelector)),
    }),
    createNamespacedPod: async ({ body }) => {
      if (cluster.refusal) throw { code: 403, body: JSON.stringify({ message: cluster.refusal }) };
      const running = { ...READY, podIPs: [{ ip: "100.64.0.2" }], containerStatuses: [{ containerID: "a://b" }] };
      seen.probes.push({ ...body, status: cluster.probeStatus[body.spec.nodeName] ?? running });
    },
    deleteNamespacedPod: async ({ name }) => seen.deleted.push(name),
    deleteCollectionNamespacedPod: async () => seen.probes.splice(0),
    listNamespacedEvent: list([]),
    readNamespacedPodLog: async () => "Unknown directive\n",
  };
  const batch = {
    createNamespacedJob: async () => (seen.job = { metadata: { uid: "job" } }),
    patchNamespacedJob: async () => seen.job ?? Promise.reject({ code: 404 }),
    deleteNamespacedJob: async () => Object.assign(seen, { job: undefined }),
  };
  const api = {
    ...{ core, batch },
    apps: {
      listDaemonSetForAllNamespaces: list(cluster.daemonSets),
      listDeploymentForAllNamespaces: list(cluster.deployments),
    },
    networking: { createNamespacedNetworkPolicy: list([]), deleteCollectionNamespacedNetworkPolicy: list([]) },
  };
  const read = async ({ title, text }) => {
    if (title.includes("pause")) return `${cluster.hasCni ? "cni" : "none"}\nhub/pause:3.10\n`;
    if (title.includes("large")) return `sent\n100.64.0.2 ${cluster.sizes}\n`;
    return title.includes("DNS") ? cluster.ask(text) : cluster.reach(text);
  };
  const step = {
    ...{ read, confirm: async () => undefined, note: (line) => (seen.notes += `${line}\n`), remainingMs: 300_000 },
    command: { inputs: { peers: "own,peer" } },
    host: { address: "own", nodeName: "own", roles: ["node"] },
    recipe: { containerRuntime: "containerd", rootfs: "/r" },
  };
  const problem = await proveNetwork(step, api).then(
    () => undefined,
    (error) => toFailure(error).problems[0],
  );
  expect([seen.probes, seen.job]).toEqual([[], undefined]);
  expect(seen.annotations).toEqual({ "slipway.io/unproved": problem ? "true" : null });
  return { ...seen, problem, seconds: now / 1000 };
}

const isSelectedBy = (selector) => (probe) =>
  !selector.includes(" in ") || selector.includes(probe.metadata.labels["slipway.io/probe-on"]);

// The pauses between looks pass at once.
vi.mock("node:timers/promises", () => ({ setTimeout: async () => undefined }));
afterEach(() => vi.restoreAllMocks());

const toServices = (text) => (/^port='?443/m.test(text) ? "unreached\n10.96.0.1" : "reached");
const WITHOUT_KUBE_PROXY = { daemonSets: [FLANNEL], pods: [pod("flannel")], dnsPods: [pod("dns", {})] };
const WITHOUT_POD_NETWORK = { daemonSets: [KUBE_PROXY, daemonSet("kube-vip")], hasCni: false, readyNodes: [] };

test.each([
  ["all parts", {}, /packets of 1450 bytes.*reaches pods on peer.*resolves kubernetes/s],
  ["a firewall that drops ICMP", { sizes: "1450 0" }, /^The MTU is not checked towards 100.64.0.2.*\nProved: a pod on/],
  ["no pod network", WITHOUT_POD_NETWORK, /^The cluster has no pod network/],
  ["a pod network of plain files", { daemonSets: [KUBE_PROXY] }, /reaches pods on peer.*resolves/s],
  ["no DNS", { services: [] }, /reaches pods on peer.*no DNS Service/s],
  ["nothing that serves Services", { ...WITHOUT_KUBE_PROXY, reach: toServices }, /reaches pods on peer.*Neither/s],
  ["no other node that is Ready", { readyNodes: ["own"] }, /No other node.*resolves/s],
  ["a DNS replica that fits nowhere", { dnsPods: [pod("dns"), pod("dns", UNSCHEDULED, "")] }, /resolves/],
  ["a node at its limit of pods", { probeStatus: { own: { reason: "OutOfpods" } } }, /no room for a pod, reaches/],
])("a cluster with %s is asked for what it has", async (_title, cluster, notes) => {
  expect(await prove(cluster)).toMatchObject({ problem: undefined, notes: expect.stringMatching(notes) });
});

const operator = { metadata: { name: "tigera-operator" }, spec: { template: { spec: { hostNetwork: true } } } };
const silence = (server) => `asked\n${server}\nkubernetes.default.svc.k\n`;
const onlyDirectly = (server) => (text) =>
  text.includes("\nserver=''") ? silence(server) : `${silence("direct")}${ANSWER.toString("base64")}`;
const DNS_POD = { dnsPods: [pod("dns", { ...READY, podIP: "100.64.0.3" })] };

test.each([
  ["a crashing CoreDNS", { dnsPods: [pod("dns", CRASHING)] }, /CoreDNS .* keeps exiting.*Unknown directive/s],
  ["CoreDNS's missing image", { dnsPods: [pod("dns"), pod("dns", waiting("ErrImagePull"))] }, /image hub\/coredns:v9/],
  ["a taint on every node", { dnsPods: [pod("dns", UNSCHEDULED, "")] }, /fits on no node.*untolerated taint/s],
  ["CoreDNS at no replicas", { dnsPods: [] }, /has no pods/],
  ["CoreDNS beside a replacement for kube-proxy", WITHOUT_KUBE_PROXY, /CoreDNS is not ready/],
  ["kube-proxy without a pod network", { ...WITHOUT_POD_NETWORK, pods: [pod("kube-proxy", CRASHING)] }, /^kube-proxy/],
  ["an operator that makes no pod network", { ...WITHOUT_POD_NETWORK, deployments: [operator] }, /node is not Ready/],
  ["a refused probe", { refusal: "denied by policy" }, /refuses the probe pod\ndenied by policy/],
  ["the only peer's probe", { probeStatus: { peer: waiting("ErrImagePull") } }, /probe on another node/],
  ["an MTU black hole", { sizes: "1450 1350" }, /pod on own has an MTU of 1450, .* on peer .* about 1350 bytes/],
  ["a wrong clusterDNS", { ...DNS_POD, ask: onlyDirectly("10.0.0.10") }, /but the Service .* is at 10.96.0.10/],
  ["missing rules for Services", { ...DNS_POD, ask: onlyDirectly("10.96.0.10") }, /does not forward to Services/],
  ["a silent CoreDNS", { ...DNS_POD, ask: () => silence("10.96.0.10") }, /does not answer either/],
])("the failure names %s", async (_title, cluster, words) => {
  const { problem } = await prove(cluster);
  expect(`${problem.message}\n${problem.output}`).toMatch(words);
});

test("a pod that is starting gets the whole deadline; one that has failed gets one new start, and less time", async () => {
  const starting = await prove({
    pods: [pod("kube-proxy"), pod("flannel", { containerStatuses: [{ state: { running: {} } }] })],
  });
  const failing = await prove({ dnsPods: [pod("dns", CRASHING)] });
  expect([starting.deleted, failing.deleted]).toEqual([[], ["dns-x"]]);
  expect([starting.seconds, failing.seconds]).toEqual([290, 140]);
});

test.each([
  ["dev flannel.1", "4: flannel.1: <UP> vxlan id 1 srcport 0 0 dstport 8472 nolearning", "UDP port 8472 (VXLAN"],
  ["dev vxlan.calico", "4: vxlan.calico: <UP> vxlan id 4096 dstport 4789 ttl auto", "UDP port 4789 (VXLAN"],
  ["dev cilium_host", "4: cilium_geneve: <UP> geneve external id 0 dstport 6081 ttl", "UDP port 6081 (Geneve"],
  ["dev flannel-wg", "4: flannel-wg: <UP> link/none wireguard addrgenmode none", "UDP port 51820 (WireGuard"],
  ["dev tunl0", "4: tunl0@NONE: <UP> link/ipip 0.0.0.0 ipip any remote any", "IP protocol 4"],
  ["dev eth0", "4: owners: <UP> vxlan id 7 dstport 4790 ttl auto", "through eth0 with no tunnel"],
  ["Network is unreachable", "", "no route"],
])("a route with %s gives the cause of blocked traffic", (route, link, cause) => {
  expect(likelyCause({ route: `100.64.1.2 ${route} src x`, links: [link] }, "A and B").cause).toContain(cause);
});

test("no reply passes that is cut short, reports an error or has another address", () => {
  const passes = (reply) => faultOfReply(reply, "10.96.0.1") === "";
  const changed = (index, mask) => Buffer.from(ANSWER.map((byte, at) => (at === index ? byte ^ mask : byte)));
  const broken = fc.oneof(
    fc.nat(ANSWER.length - 1).map((length) => ANSWER.subarray(0, length)),
    fc.integer({ min: 1, max: 15 }).map((code) => changed(3, code)),
    fc
      .tuple(fc.nat(3), fc.integer({ min: 1, max: 255 }))
      .map(([back, mask]) => changed(ANSWER.length - 1 - back, mask)),
    fc.uint8Array({ maxLength: 64 }).map((bytes) => Buffer.from(bytes)),
  );
  expect(passes(ANSWER)).toBe(true);
  fc.assert(
    fc.property(broken, (reply) => !passes(reply)),
    { seed: 1 },
  );
});
