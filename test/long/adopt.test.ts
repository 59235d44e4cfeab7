import { afterAll, beforeAll, expect, test } from "vitest";
import { packagePath } from "../../lib/package-path.js";
import { installByHand } from "../support/by-hand.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

describeInLab("a cluster that was made by hand with kubeadm", () => {
  let lab: RealLab;
  let newer: string;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(3, ["--kubernetes", "1.33.4"]);
    newer = (await lab.outsideJson("lab", "image")).image;
    await installByHand(lab, 1, [2]);
    await lab.useMaster(1);
    await lab.kubectl("wait", "--for=condition=Ready", "-A", "pod", "--all", "--timeout=3m");
  });
  afterAll(() => lab.down());
  inOrder();

  const file = (spec = {}, masters = [1], nodes = [2]) =>
    lab.fileOf(masters, nodes, spec, { kind: "ClusterConfiguration", networking: { podSubnet: "10.244.0.0/16" } });

  test.each([
    ["apply", () => file(), 3, "slipway adopt"],
    ["adopt", () => file({ image: newer }), 3, "this master runs Kubernetes v1.33.4"],
    ["adopt", () => file({}, [1, 2], [3]), 2, /the host is a worker.*no kubeadm Node/s],
  ])("%s refuses what it must, and marks no host", async (command, makeFile, code, words) => {
    expect(await lab.slipway(command, "-f", makeFile(), "--yes")).toMatchObject({
      code,
      stderr: expect.stringMatching(words),
    });
    await lab.onHost(1, "test ! -e /var/lib/slipway");
  });

  test("without one of its Nodes it is adopted with nothing restarted, and so gains no master", async () => {
    const before = await Promise.all([1, 2].map(lab.processes));
    expect(before[0]).toContain("kube-apiserver");
    await lab.json("adopt", "-f", file({}, [1], []), "--yes");
    expect(await Promise.all([1, 2].map(lab.processes))).toEqual(before);
    expect((await lab.slipway("scale-up", "--masters", lab.address(3), "--yes")).stderr).toContain(
      "without a controlPlaneEndpoint",
    );
  });

  test("with all of them it gets an endpoint, and nothing is left to do", async () => {
    await lab.json("adopt", "-f", file(), "--yes");
    expect(await lab.onHost(2, "cat /etc/kubernetes/kubelet.conf")).toContain("https://apiserver.cluster.local:7443");
    expect(await lab.json("status")).toMatchObject({ installed: true, problems: [], drift: [], apps: [] });
    expect((await lab.json("adopt", "-f", file(), "--yes")).plan.steps).toEqual([]);
  });

  test("it gains a worker", async () => {
    await lab.json("scale-up", "--nodes", lab.address(3), "--yes");
    await lab.expectReadyNodes(1, 2, 3);
    await lab.expectPodNetwork(3);
  });

  test("it is upgraded, two workers at once, and keeps its own settings and its own containerd", async () => {
    const containerd = await lab.onHost(2, "pgrep -x containerd");
    await lab.json("upgrade", newer, "--max-unavailable", "100%", "--yes");
    expect(Object.values(await lab.versions())).toEqual(Array(3).fill("v1.34.3"));
    expect(Object.values(await lab.nodes()).map(({ status }) => status.capacity.pods)).toEqual(["99", "99", "99"]);
    expect(await lab.onHost(1, "pgrep -a kube-apiserver")).toMatch(/--event-ttl=2h.*10.96.0.0\/12/);
    expect(await lab.onHost(2, "pgrep -x containerd")).toBe(containerd);
    await lab.expectPodNetwork(2);
    expect(await lab.json("status")).toMatchObject({ image: newer, problems: [], drift: [], apps: [] });
  });

  test("it gets a load balancer, and then a second master, in one apply", async () => {
    const controlPlaneEndpoint = "198.18.0.1:8443";
    const balancer = [packagePath("test/support/balancer.mjs"), ...controlPlaneEndpoint.split(":"), lab.address(1)];
    await lab.daemon([process.execPath, ...balancer]).prints("listening");
    const settings = { kind: "ClusterConfiguration", networking: { podSubnet: "10.244.0.0/16" }, controlPlaneEndpoint };
    const path = lab.fileOf([1, 3], [2], { image: newer }, settings);
    await lab.json("apply", "-f", path, "--yes", "--allow-removal");
    expect(await lab.onHost(2, "cat /etc/kubernetes/kubelet.conf")).toContain(`https://${controlPlaneEndpoint}`);
    await lab.expectEtcdMembers(1, 3);
    await lab.expectPodNetwork(2);
    expect((await lab.json("plan", "-f", path)).changes).toEqual([]);
  });

  test("delete resets the nodes, and leaves their owner's programs", async () => {
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(3);
    const left =
      "kubelet --version; systemctl is-active containerd; find /etc/kubernetes /var/lib/{etcd,slipway} -type f; pgrep '^(etcd|kube-)'; iptables-save | grep KUBE; true";
    expect(await lab.onHost(1, left)).toBe("Kubernetes v1.33.4\nactive\n");
  });
});
