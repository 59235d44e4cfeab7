import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { imagesServedBy, markOfImage, pushImage, STORE } from "../support/lab-registry.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";

describeInLab("masters that come and go, on real hosts", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(5);
  });
  afterAll(() => lab.down());
  inOrder();

  const apply = (masters, nodes, localRegistry = {}) =>
    lab.json("apply", "-f", lab.fileOf(masters, nodes, { registry: { localRegistry } }), "--yes", "--allow-removal");
  const expectNoProblems = () =>
    eventually(async () => expect(await lab.json("status")).toMatchObject({ problems: [], drift: [] }));
  const driftOf = async () => (await lab.json("status")).drift.map(({ action, host }) => `${action} ${host}`);

  test("one master becomes three, then another one alone, while a Service misses no request", async () => {
    await apply([1], [4]);
    await lab.useMaster(1);
    await pushImage(lab, 4, "team/web:v1", "first");
    const serve = "mkdir /www; echo $MARK >/www/index.html; trap exit TERM; httpd -f -p 8080 -h /www & wait";
    await lab.kubectl("create", "deployment", "web", "--image=sea.hub:5000/team/web:v1", "--", "sh", "-c", serve);
    await lab.kubectl("expose", "deployment", "web", "--port=8080");
    const url = `http://${await lab.kubectl("get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")}:8080`;
    await eventually(() => lab.onHost(4, `curl -fs -m 3 ${url}`));
    const loop = `while sleep 0.2; do curl -fs -m 5 ${url} || echo missed; done >/var/log/calls.log`;
    await lab.onHost(4, `systemd-run --collect --unit caller bash -c '${loop}'`);

    await apply([1, 2, 3], [4]);
    await lab.expectEtcdMembers(1, 2, 3);
    await pushImage(lab, 1, "team/web:v2", "only on a master that leaves");
    // As if this replica had been down during the push.
    await lab.onHost(
      3,
      `rm -r ${STORE}/docker/registry/v2/repositories/team/web/_manifests/tags/v2
       sed -i '\\|team/web/_manifests/tags/v2/|d' /var/lib/slipway/registry-files`,
    );
    await apply([3], [4]);

    const stopCaller = "systemctl is-active --quiet caller && systemctl stop caller && cat /var/log/calls.log";
    const calls = (await lab.onHost(4, stopCaller)).trimEnd().split("\n");
    expect([...new Set(calls)]).toEqual(["first"]);
    await lab.useMaster(3);
    await lab.expectReadyNodes(3, 4);
    await lab.expectEtcdMembers(3);
    await lab.expectAsBefore(1, 2);
    expect(await markOfImage(lab, 4, "team/web:v2")).toBe("only on a master that leaves");
  });

  test("the only replica is emptied, and apply fills it from the image", async () => {
    await lab.onHost(3, `rm -rf ${STORE}`);
    expect(await driftOf()).toEqual([`repair-replica ${lab.address(3)}`]);
    await apply([3], [4]);
    expect(Object.keys(await imagesServedBy(lab, 3))).toHaveLength(9);
    await expectNoProblems();
  });

  test("a worker that is down holds up no new master, and the next apply brings it up to date", async () => {
    await pushImage(lab, 3, "team/web:v1", "first");
    await apply([3], [4, 5]);
    await lab.power("stop", 5);
    await apply([1, 2, 3], [4, 5]);
    await lab.power("start", 5);
    expect(await driftOf()).toContain(`update-endpoints ${lab.address(5)}`);
    await apply([1, 2, 3], [4, 5]);
    expect(await lab.onHost(5, "cat /opt/slipway-image/proxy/haproxy.cfg")).toContain(`${lab.address(1)}:6443`);
  });

  test("status names a stopped replica, an emptied one and a broken node, and apply repairs them", async () => {
    await pushImage(lab, 1, "team/web:v1", "pushed again");
    const images = await imagesServedBy(lab, 1);
    await lab.onHost(1, "systemctl stop slipway-registry");
    await lab.onHost(2, `rm -rf ${STORE}/docker`);
    await lab.onHost(5, "systemctl stop slipway-proxy containerd kubelet; sed -i /slipway:/d /etc/hosts");
    await lab.kubectl("wait", "--for=condition=Ready=Unknown", "node/host5", "--timeout=3m");
    const printed = await lab.succeeds(lab.slipway("status"));
    for (const part of [
      "it is stopped",
      "it has lost files",
      "container-runtime, api-proxy, kubelet",
      "slipway apply",
    ]) {
      expect(printed).toContain(part);
    }
    await apply([1, 2, 3], [4, 5]);
    for (const number of [1, 2, 3]) expect(await imagesServedBy(lab, number)).toEqual(images);
    await lab.expectReadyNodes(1, 2, 3, 4, 5);
    await expectNoProblems();
  });

  test("after every host has lost power at once, the cluster and the registry come back by themselves", async () => {
    await lab.power("stop", 1, 2, 3, 4, 5);
    await lab.power("start", 5, 4, 3, 2, 1);
    await eventually(() => lab.expectEtcdMembers(1, 2, 3));
    for (const number of [4, 5])
      await eventually(async () => expect(await markOfImage(lab, number, "team/web:v1")).toBe("pushed again"));
    await eventually(() => lab.expectReadyNodes(1, 2, 3, 4, 5));
    for (const number of [1, 2, 3]) expect(await imagesServedBy(lab, number)).toHaveProperty(["team/web:v1"]);
  });

  test("a worker that was removed while down cannot register again, until it is added", async () => {
    await lab.power("stop", 5);
    await apply([1, 2, 3], [4]);
    await lab.power("start", 5);
    await eventually(() =>
      lab.onHost(5, "journalctl -b -u kubelet | grep 'Unable to register node.*removed-while-down'"),
    );
    await lab.expectReadyNodes(1, 2, 3, 4);
    // The kubelet tries every 7 s. One that is slower than that to stop is sure to register if its bar goes first.
    await lab.withServiceSettings(5, "kubelet", ["ExecStop=/bin/sleep 15"], () => apply([1, 2, 3], [4, 5]));
    await lab.expectReadyNodes(1, 2, 3, 4, 5);
    expect(await lab.kubectl("get", "validatingwebhookconfigurations", "-o", "name")).toBe("");
  });

  test("a fresh machine at a master's address replaces it, once its host key is accepted", async () => {
    await lab.power("wipe", 1);
    // It has a new identity, which is what a later delete must leave.
    await lab.takeAsBare([1]);
    const refusal = await lab.slipway("apply", "-f", lab.fileOf([1, 2, 3], [4, 5]), "--yes");
    expect([refusal.code, refusal.stderr]).toEqual([3, expect.stringContaining("slipway forget-host-key")]);
    await lab.json("forget-host-key", lab.address(1));
    await apply([1, 2, 3], [4, 5]);
    await lab.expectReadyNodes(1, 2, 3, 4, 5);
    await lab.expectEtcdMembers(1, 2, 3);
    expect(await imagesServedBy(lab, 1)).toEqual(await imagesServedBy(lab, 2));
  });

  test("a master that has lost its files joins anew", async () => {
    await lab.onHost(2, "kubeadm reset --force");
    await apply([1, 2, 3], [4, 5]);
    await lab.expectReadyNodes(1, 2, 3, 4, 5);
    await lab.expectEtcdMembers(1, 2, 3);
  });

  test("with ha: false one replica is left, and it moves when its master dies or leaves", async () => {
    const replicas = async (...numbers) => {
      const states = await Promise.all(
        numbers.map((number) => lab.onHost(number, "systemctl is-active slipway-registry || true")),
      );
      return numbers.filter((_, index) => states[index] === "active\n");
    };
    await apply([1, 2, 3], [4, 5], { ha: false });
    expect(await replicas(1, 2, 3)).toEqual([1]);
    await lab.power("stop", 1);
    const { plan } = await apply([2, 3], [4, 5], { ha: false });
    expect(plan.warnings).toContainEqual(expect.objectContaining({ code: "PUSHED_IMAGES_LOST" }));
    expect(await replicas(2, 3)).toEqual([2]);

    await pushImage(lab, 4, "team/web:v3", "moved along");
    await apply([3], [4, 5], { ha: false });
    expect(await markOfImage(lab, 5, "team/web:v3")).toBe("moved along");
    await expectNoProblems();
  });

  test("the last master gets its Node and its rootfs back", async () => {
    await lab.kubectl("delete", "node", "host3");
    await apply([3], [4, 5], { ha: false });
    expect((await lab.nodes()).host3.metadata.labels).toHaveProperty(["node-role.kubernetes.io/control-plane"]);
    await lab.onHost(3, "rm -rf /var/lib/sealer/data/lab/rootfs");
    await apply([3], [4, 5], { ha: false });
    await lab.expectReadyNodes(3, 4, 5);
    expect(await imagesServedBy(lab, 3)).toHaveProperty(["kube-apiserver:v1.34.3"]);
    await expectNoProblems();
  });

  test("the dead master comes back, stays out, and is cleaned by an installation that never knew it", async () => {
    await lab.power("start", 1);
    const newcomer = await lab.newcomer();
    await newcomer.json(
      "apply",
      "-f",
      lab.fileOf([3], [4, 5], { registry: { localRegistry: { ha: false } } }),
      "--yes",
    );
    await newcomer.json("scale-down", "--masters", lab.address(1), "--yes");
    await lab.expectReadyNodes(3, 4, 5);
    await lab.expectEtcdMembers(3);
    expect(await lab.onHost(1, "ls -d /etc/kubernetes /var/lib/{slipway,etcd,sealer} 2>/dev/null || true")).toBe("");
    expect((await newcomer.json("status")).barredNodes).toEqual([]);
  });

  test("a master that was removed while dead is added again", async () => {
    await apply([1, 2, 3], [4, 5]);
    await lab.useMaster(3);
    await lab.power("stop", 1);
    await lab.json("scale-down", "--masters", lab.address(1), "--yes");
    await lab.power("start", 1);
    await lab.json("scale-up", "--masters", lab.address(1), "--yes");
    await lab.expectReadyNodes(1, 2, 3, 4, 5);
    await lab.expectEtcdMembers(1, 2, 3);
    expect(await lab.json("plan", "-f", lab.fileOf([1, 2, 3], [4, 5]))).toMatchObject({ changes: [], steps: [] });
    await expectNoProblems();
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1);
  });
});
