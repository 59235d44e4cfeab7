import { afterAll, beforeAll, expect, test } from "vitest";
import { imagesServedBy, markOfImage, pushImage } from "../support/lab-registry.js";
import { describeInLab, eventually, inOrder, RealLab } from "../support/real-lab.js";

describeInLab("a cluster whose first master dies", () => {
  let lab: RealLab;
  let newcomer: Awaited<ReturnType<RealLab["newcomer"]>>;
  let images: Record<string, string>;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(6);
  });
  afterAll(() => lab.down());
  inOrder();

  test("an image that is pushed to one replica can be pulled at once, and apply copies it to the others", async () => {
    await lab.json("apply", "-f", lab.fileOf([1, 2, 3], [4]), "--yes");
    await lab.useMaster(2);
    await pushImage(lab, 1, "team/early:v1", "early");
    await pushImage(lab, 1, "team/late:v1", "late");
    await eventually(() => lab.kubectl("get", "serviceaccount", "default"));
    expect(await markOfImage(lab, 2, "team/early:v1")).toBe("early");

    expect((await lab.json("status")).drift).toContainEqual(expect.objectContaining({ action: "repair-replica" }));
    await lab.json("apply", "-f", lab.fileOf([1, 2, 3], [4]), "--yes");
    images = await imagesServedBy(lab, 1);
    expect(Object.keys(images)).toEqual(expect.arrayContaining(["team/late:v1", "kube-apiserver:v1.34.3"]));
    newcomer = await lab.newcomer();
  });

  // These limits tell a fail-over from a time-out of 30 s or more. They are not a measure of speed.
  test("a worker reaches the API again within 10 s, and a pod pulls an image it never had within 15 s", async () => {
    // One call for each master, since the proxy takes them in turn.
    const calls =
      "for _ in 1 2 3; do kubectl --kubeconfig /etc/kubernetes/kubelet.conf --request-timeout 3s get node host4 || exit; done";
    await lab.power("stop", 1);
    const stoppedAt = Date.now();
    await eventually(() => lab.onHost(4, calls));
    const reachedAt = Date.now();
    expect(await markOfImage(lab, 4, "team/late:v1")).toBe("late");
    const seconds = { api: (reachedAt - stoppedAt) / 1000, pod: (Date.now() - reachedAt) / 1000 };
    console.info("seconds after the power cut", seconds);
    expect(seconds.api).toBeLessThan(10);
    expect(seconds.pod).toBeLessThan(15);
  });

  test("from an empty home, a worker is added", async () => {
    await newcomer.json("apply", "-f", lab.fileOf([1, 2, 3], [4, 5]), "--yes");
    expect((await lab.nodes()).host5.status.conditions).toContainEqual(
      expect.objectContaining({ type: "Ready", status: "True" }),
    );
    const { problems } = await newcomer.json("status");
    expect(problems).toMatchObject([
      { host: lab.address(1), next: expect.stringContaining("slipway scale-down --masters") },
    ]);
  });

  test("removing a healthy master is refused with the arithmetic, and changes nothing", async () => {
    const look = async () => [
      Object.keys(await lab.nodes()),
      await lab.onHost(3, "ls -l /etc/kubernetes/* /opt/slipway-image/proxy"),
      await lab.onHost(4, "cat /opt/slipway-image/proxy/haproxy.cfg"),
    ];
    const before = await look();
    const { code, stderr } = await newcomer.slipway("scale-down", "--masters", lab.address(3), "--yes");
    expect([code, stderr]).toEqual([3, expect.stringContaining("it would have 1 of 2, and quorum needs 2")]);
    expect(await look()).toEqual(before);
  });

  test("one apply replaces the dead master, and leaves three etcd members and three full replicas", async () => {
    await newcomer.json("apply", "-f", lab.fileOf([2, 3, 6], [4, 5]), "--yes");
    await lab.expectReadyNodes(2, 3, 4, 5, 6);
    await lab.expectEtcdMembers(2, 3, 6);
    for (const number of [2, 3, 6]) expect(await imagesServedBy(lab, number)).toEqual(images);
    expect(await newcomer.json("status")).toMatchObject({ problems: [], drift: [] });
  });
});
