import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { dropEarlierPodRange } from "../../services/kube/nodes/restart-kubelet.js";
import { ABSENT, likelyCause, Traffic } from "../../services/kube/proof/traffic.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const CONTAINER = "0123456789abcdef";
const PEER = "100.64.2.2";
const PEER6 = "fd00:64:2::2";

/** What Flannel and a runtime would set up: a pod behind a veth, and a VXLAN link to the other host's pods. */
const podBehindVxlan = (own, other, remote) => `set -e
sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.accept_dad=0
ip netns add pod
ip link add cni0 type veth peer name eth0 netns pod
ip link add flannel.1 type vxlan id 1 remote ${remote} dstport 8472 dev eth0
ip address add 100.64.${own}.1/24 dev cni0
ip address add fd00:64:${own}::1/64 dev cni0 nodad
ip address add 100.64.0.${own}/24 dev flannel.1
ip address add fd00:64::${own}/64 dev flannel.1 nodad
ip -n pod address add 100.64.${own}.2/24 dev eth0
ip -n pod address add fd00:64:${own}::2/64 dev eth0 nodad
ip link set cni0 up; ip link set flannel.1 up; ip -n pod link set eth0 up
ip -n pod route add default via 100.64.${own}.1
ip -n pod route add default via fd00:64:${own}::1
ip route add 100.64.${other}.0/24 via 100.64.0.${other}
ip route add fd00:64:${other}::/64 via fd00:64::${other}
printf 'search kube-system.svc.k8s.example svc.k8s.example\\nnameserver 100.64.${own}.1\\n' >/run/pod-resolv.conf
systemd-run --quiet --unit cri-containerd-${CONTAINER} -p Type=exec -p User=nobody -p NetworkNamespacePath=/run/netns/pod \\
  -p BindReadOnlyPaths=/run/pod-resolv.conf:/etc/resolv.conf sleep infinity`;

const RESOLVED_SERVES_THE_POD = `set -e
printf '%s kubernetes.default.svc.k8s.example\\n' 10.96.0.1 fd00:96::1 >>/etc/hosts
mkdir -p /etc/systemd/resolved.conf.d
printf '[Resolve]\\nDNSStubListenerExtra=100.64.1.1\\nDNSStubListenerExtra=fd00:64:1::1\\n' >/etc/systemd/resolved.conf.d/pod.conf
systemctl restart systemd-resolved`;

describeInLab("the proof's scripts, on hosts with a VXLAN pod network and no cluster", () => {
  let lab: RealLab;
  const traffic = new Traffic(({ text }) => lab.onHost(1, text));
  beforeAll(async () => {
    lab = new RealLab();
    await lab.upHosts(["ubuntu-like", "ubuntu-like"]);
    for (const [own, other] of [
      [1, 2],
      [2, 1],
    ])
      await lab.onHost(own, `ufw disable\n${podBehindVxlan(own, other, lab.address(other))}`);
    await lab.onHost(1, RESOLVED_SERVES_THE_POD);
  });
  afterAll(() => lab.down());
  afterEach(() => lab.onHost(2, "iptables -F INPUT; iptables -F FORWARD"));

  test("a pod that listens on nothing is reached in both families, from a pod and from a full host", async () => {
    await expect.poll(() => traffic.findUnreached(CONTAINER, [PEER, PEER6], 9), { timeout: 60_000 }).toBeUndefined();
    expect(await traffic.findUnreached("", [PEER], 9)).toBeUndefined();
  });

  test("with the tunnel's port blocked, the cause names that port", async () => {
    await lab.onHost(2, "iptables -I INPUT -p udp --dport 8472 -j DROP");
    const unreached = await traffic.findUnreached(CONTAINER, ["100.64.1.1", PEER], 9);
    expect(unreached.address).toBe(PEER);
    expect(likelyCause(unreached, "A and B").cause).toBe(
      "UDP port 8472 (VXLAN, on flannel.1) is probably blocked between A and B",
    );
  });

  test("a firewall's refusal is not taken for the pod's", async () => {
    await lab.onHost(2, "iptables -I FORWARD -j REJECT");
    expect(await traffic.findUnreached(CONTAINER, [PEER], 9)).toMatchObject({ address: PEER });
  });

  const sizes = async () =>
    (await traffic.measurePackets(CONTAINER, [PEER, PEER6], 9)).map(({ mtu, largestBytes }) => [mtu, largestBytes]);
  const inBothFamilies = (mtu, largestBytes) => Array(2).fill([mtu, largestBytes]);
  /** Runs `script` on a host, and `undo` when the test has ended. */
  async function changeHost(number, script, undo) {
    onTestFinished(() => lab.onHost(number, undo));
    await lab.onHost(number, script);
  }
  // The VXLAN link has an MTU of 1450. The hosts' network now carries less, and tells nobody.
  const narrowTheNetwork = () => changeHost(2, "ip link set eth0 mtu 1400", "ip link set eth0 mtu 1500");

  test("a pod's MTU above the tunnel's passes where path MTU discovery corrects it", async () => {
    expect(await lab.onHost(1, "ip -n pod link show eth0")).toContain("mtu 1500");
    expect(await sizes()).toEqual(inBothFamilies(1450, 1450));
  });

  test("full-size packets are not taken for lost when the peer's ICMP rate limit is used up", async () => {
    const exhaust = `for address in ${PEER} ${PEER6}; do for _ in {1..20}; do echo >/dev/udp/$address/9; done; done`;
    const afterBurst = new Traffic(({ text }) => lab.onHost(1, `ip netns exec pod bash -c '${exhaust}'\n${text}`));
    for (const { largestBytes } of await afterBurst.measurePackets(CONTAINER, [PEER, PEER6], 9))
      expect([0, 1450]).toContain(largestBytes);
  });

  test("in an MTU black hole small packets pass, and the largest size that passes is found, each time", async () => {
    await narrowTheNetwork();
    expect(await traffic.findUnreached(CONTAINER, [PEER, PEER6], 9)).toBeUndefined();
    // A veth link takes four bytes more than its MTU, for a VLAN tag.
    for (const _look of [1, 2]) expect(await sizes()).toEqual(inBothFamilies(1450, 1354));
  });

  test("an MTU on the pod's route counts, as Cilium sets it", async () => {
    await narrowTheNetwork();
    const setRoutes = (mtu) => `set -e
      ip -n pod route replace default via 100.64.1.1 ${mtu}; ip -n pod route flush cache
      ip -n pod -6 route flush cache; ip -n pod route replace default via fd00:64:1::1 ${mtu}`;
    await changeHost(1, setRoutes("mtu 1350"), setRoutes(""));
    expect(await sizes()).toEqual(inBothFamilies(1350, 1350));
  });

  test("where a firewall drops ICMP, nothing is concluded about the MTU", async () => {
    const rules = (verb) =>
      `iptables ${verb} FORWARD -p icmp -j DROP && ip6tables ${verb} FORWARD -p ipv6-icmp -j DROP`;
    await changeHost(1, rules("-I"), rules("-D"));
    expect((await sizes()).map(([, largestBytes]) => largestBytes)).toEqual([0, 0]);
  });

  test("a name is asked for as the pod's resolv.conf says, and the address must be the Service's", async () => {
    const name = "kubernetes.default.svc.k8s.example";
    expect(await traffic.lookUp(CONTAINER, "10.96.0.1")).toEqual({
      server: "100.64.1.1",
      name,
      isAnswered: true,
      fault: "",
    });
    expect(await traffic.lookUp(CONTAINER, "fd00:96::1", "fd00:64:1::1")).toMatchObject({ fault: "" });
    expect(await traffic.lookUp(CONTAINER, "10.96.0.2")).toMatchObject({ fault: "another address" });
    for (const silent of [PEER, "100.64.2.99"])
      expect(await traffic.lookUp(CONTAINER, "10.96.0.1", silent)).toMatchObject({
        isAnswered: false,
        fault: "no answer",
      });
  });

  test("a container that has gone, or that shares the host's network, proves nothing", async () => {
    for (const container of ["fedcba9876543210", "systemd-resolved.service"])
      expect(await traffic.findUnreached(container, [PEER], 9)).toBe(ABSENT);
  });

  // Last, since it removes host1's bridge. The API is a stand-in.
  test.each([
    ["stays if the Node has its range", { podCIDR: "100.64.1.0/24" }, []],
    ["stays if it is outside the cluster's range", { podSubnet: "10.244.0.0/16" }, []],
    ["stays if no DaemonSet would make another", { volumes: [] }, []],
    ["stays under a settled Node outside a restore", { inputs: {} }, []],
    ["goes, with its pods, if the restored Node has another range", {}, ["flannel", "cut-off"]],
  ])("the pods' bridge %s", async (_title, differences, replaced) => {
    const { podCIDR, podSubnet, volumes, inputs } = {
      ...{ podCIDR: "100.64.7.0/24", podSubnet: "100.64.0.0/10", inputs: { backup: "b" } },
      volumes: [{ name: "cni", hostPath: {} }],
      ...differences,
    };
    const pod = (name, podIP) => ({
      metadata: { name, ownerReferences: [{ uid: name, controller: true }] },
      status: { podIP, conditions: [{ type: "Ready", status: "True" }] },
    });
    const list =
      (...items) =>
      async () => ({ items });
    const deleted = [];
    const core = {
      readNode: async () => ({
        metadata: { annotations: { "slipway.io/host": '{"version":1}' } },
        spec: { podCIDRs: [podCIDR] },
      }),
      readNamespacedConfigMap: async () => ({
        data: { ClusterConfiguration: `networking: { podSubnet: ${podSubnet} }` },
      }),
      listNamespacedService: list(),
      listPodForAllNamespaces: list(
        pod("flannel", lab.address(1)),
        pod("cut-off", "100.64.1.2"),
        pod("new", "100.64.7.2"),
      ),
      deleteNamespacedPod: async ({ name }) => deleted.push(name),
    };
    const apps = {
      listDaemonSetForAllNamespaces: list({ metadata: { uid: "flannel" }, spec: { template: { spec: { volumes } } } }),
      listDeploymentForAllNamespaces: list(),
    };
    const run = ({ text }) => lab.onHost(1, text);
    const step = {
      command: { inputs },
      recipe: { kubeadmDocuments: {} },
      read: run,
      change: run,
      confirm: async () => undefined,
      note: () => undefined,
    };
    await dropEarlierPodRange(step, { core, apps }, "host1");
    expect([deleted, (await lab.onHost(1, "ip link")).includes("cni0")]).toEqual([replaced, replaced.length === 0]);
  });
});
