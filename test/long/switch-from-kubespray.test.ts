import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { sendFiles } from "../support/by-hand.js";
import { inOrder } from "../support/in-order.js";
import { importLive, KUBESPRAY_ETCD_PKI, layOutAsKubespray } from "../support/other-installers.js";
import { describeInLab, RealLab } from "../support/real-lab.js";
import { keepCalling, web } from "../support/workloads.js";

describeInLab("a cluster that is laid out as Kubespray leaves one", () => {
  let lab: RealLab;
  let newer: string;
  let file: string;
  let etcd: Awaited<ReturnType<typeof layOutAsKubespray>>;
  let expectNoFailedCall: () => Promise<void>;
  const etcdProcess = () => lab.onHost(1, "systemctl show --property MainPID,ActiveState etcd");
  let etcdBefore: string;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(4, ["--kubernetes", "1.33.4"]);
    newer = (await lab.outsideJson("lab", "image")).image;
    etcd = await layOutAsKubespray(lab, 1, [2]);
    etcdBefore = await etcdProcess();
    await lab.create(...web({ image: "registry.k8s.io/library/busybox:lab" }));
    await lab.kubectl("rollout", "status", "deployment/web", "--timeout=3m");
    expectNoFailedCall = await keepCalling(lab, `http://${lab.address(2)}:30080`);
  });
  afterAll(() => lab.down());
  inOrder();

  test("import gives its etcd as external, and a file without that is refused", async () => {
    const imported = await importLive(lab, 1);
    file = imported.file;
    expect([imported.tool, imported.settings.etcd.external.endpoints]).toEqual(["Kubespray", etcd.endpoints]);
    writeFileSync(`${file}.other`, readFileSync(file, "utf8").split("---")[0]);
    const { code, stderr } = await lab.slipway("adopt", "-f", `${file}.other`, "--yes");
    expect([code, stderr]).toEqual([3, expect.stringContaining("etcd.external is not the cluster's")]);
    await lab.onHost(1, "test ! -e /var/lib/slipway");
  });

  test("adopt retires the proxy, and fits containerd to the registry with its mirror kept", async () => {
    const { plan } = await lab.json("adopt", "-f", file, "--yes");
    expect(plan.changes.map(({ action }) => action)).toEqual(
      expect.arrayContaining(["fit-containerd", "change-endpoint", "retire-balancer"]),
    );
    expect(await lab.onHost(2, "ls /etc/kubernetes/manifests; grep server: /etc/kubernetes/kubelet.conf")).toMatch(
      /^ *server: https:..apiserver.cluster.local:7443\n$/,
    );
    expect(await lab.onHost(2, "cat /etc/containerd/certs.d/docker.io/hosts.toml")).toContain(
      "https://mirror.example.com",
    );
    await lab.expectPodNetwork(2);
    expect(await lab.json("status")).toMatchObject({ problems: [], drift: [] });
    expect((await lab.json("adopt", "-f", file, "--yes")).plan.steps).toEqual([]);
    await expectNoFailedCall();
  });

  test("what needs Slipway's own etcd, or etcd's files on a new master, is refused before any change", async () => {
    const backup = await lab.slipway("backup", "--to", join(lab.home, "backup"), "--unencrypted");
    expect([backup.code, backup.stderr]).toEqual([2, expect.stringContaining("external etcd")]);
    const joining = await lab.slipway("scale-up", "--masters", lab.address(4), "--yes");
    expect(joining.stderr).toContain("missing or empty on this master");
    await lab.onHost(4, "test ! -e /var/lib/slipway");
  });

  test("it gains a worker and a master", async () => {
    const names = ["ca.crt", "client.crt", "client.key"];
    await sendFiles(
      lab,
      4,
      Object.fromEntries(
        names.map((name) => [`${KUBESPRAY_ETCD_PKI.slice(1)}/${name}`, { file: join(etcd.pki, name) }]),
      ),
    );
    await lab.json("scale-up", "--masters", lab.address(4), "--nodes", lab.address(3), "--yes");
    await lab.expectReadyNodes(1, 2, 3, 4);
    await expectNoFailedCall();
  });

  test("it is upgraded with no failed request, and its kubelets keep their settings", async () => {
    // The API server prints a pod template's empty timestamp as null before 1.34, and leaves it out from then on.
    const dns = async () =>
      JSON.parse(
        await lab.kubectl("-n", "kube-system", "get", "deployment", "coredns", "-o", "jsonpath={.spec}"),
        (_, value) => value ?? undefined,
      );
    const ownersDns = await dns();
    await lab.json("upgrade", newer, "--yes");
    expect(await dns()).toEqual(ownersDns);
    expect(Object.values(await lab.versions())).toEqual(Array(4).fill("v1.34.3"));
    expect((await lab.nodes()).host2.status.capacity.pods).toBe("77");
    expect(await lab.onHost(2, "pgrep -ax kubelet")).toContain("--node-labels=from=kubelet-env");
    await expectNoFailedCall();
  });

  test("the master that runs etcd leaves without the cluster's keys, and etcd goes on untouched", async () => {
    const keys = await lab.onHost(1, "sed -sn 3p /etc/kubernetes/pki/{ca,sa}.key");
    await lab.json("scale-down", "--masters", lab.address(1), "--yes");
    expect(await lab.onHost(1, `grep -rlF -D skip -e '${keys.trim()}' /etc /root /var/lib; true`)).toBe("");
    expect(await etcdProcess()).toBe(etcdBefore);
    await lab.onHost(1, "test -d /var/lib/etcd/member");
    await lab.useMaster(4);
    await lab.kubectl("create", "configmap", "written-afterwards");
    await expectNoFailedCall();
  });
});
