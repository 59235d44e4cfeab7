import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { importLive, layOutAsSealer, OLD_IMAGE, SEALER_ROOTFS } from "../support/other-installers.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { keepCalling, web } from "../support/workloads.js";

describeInLab("a cluster that is laid out as sealer leaves one", () => {
  let lab: RealLab;
  let newer: string;
  let file: string;
  let expectNoFailedCall: () => Promise<void>;
  const image = `sea.hub:5000/${OLD_IMAGE}`;
  const oldStore = () => lab.onHost(1, `cd ${SEALER_ROOTFS}/registry; find . -type f -exec sha256sum {} + | sort`);
  beforeAll(async () => {
    lab = new RealLab("debian12");
    await lab.up(4, ["--kubernetes", "1.33.4"]);
    newer = (await lab.outsideJson("lab", "image")).image;
    await layOutAsSealer(lab, 1, [2]);
    await lab.create(...web({ image }));
    await lab.kubectl("rollout", "status", "deployment/web", "--timeout=3m");
    expectNoFailedCall = await keepCalling(lab, `http://${lab.address(2)}:30080`);
  });
  afterAll(() => lab.down());
  inOrder();

  test("import reads it from the master's login, and changes nothing there", async () => {
    await lab.kubectl("label", "node", "host2", "example.com/disk=ssd");
    const files = () =>
      lab.onHost(1, "find /etc /root /opt /var/lib/sealer /var/lib/slipway* -type f -printf '%p %T@\\n'; true");
    const before = await files();
    const imported = await importLive(lab, 1);
    file = imported.file;
    expect(await files()).toBe(before);
    expect(imported).toMatchObject({ tool: "sealer", image: "kubernetes:v1.33.4" });
    expect(imported.spec.hosts).toEqual([
      { ips: lab.addresses(1), roles: ["master"] },
      { ips: lab.addresses(2), roles: ["node"], labels: { "example.com/disk": "ssd" } },
    ]);
    expect(imported.settings.networking.podSubnet).toBe("10.244.0.0/16");
    expect(imported.clusterfile).not.toMatch(new RegExp(`etcd-servers|controlPlaneEndpoint|${lab.ssh.passwd}`));
  });

  test("a program that uses lvscare keeps it from being retired", async () => {
    const unit = "systemd-run --unit client bash -c 'exec -a client sleep 9999 3<>/dev/tcp/10.103.97.2/6443'";
    await lab.onHost(2, unit);
    // Without a terminal and without --yes, the command shows its plan and stops.
    const { stdout, stderr } = await lab.slipway("adopt", "-f", file);
    await lab.onHost(2, "systemctl stop client");
    expect(stdout + stderr).toContain("since these programs use it: sleep");
    expect(stdout + stderr).not.toContain("retire-balancer");
  });

  test("adopt retires lvscare, sealer's names and its registry, whose data stays", async () => {
    const store = await oldStore();
    const { plan } = await lab.json("adopt", "-f", file, "--yes");
    expect(plan.changes).toContainEqual({ action: "adopt", host: lab.address(2), detail: "as a worker, from sealer" });
    expect(await lab.onHost(2, "ls /etc/kubernetes/manifests; grep -h 'apiserver\\|sea.hub' /etc/hosts")).toBe(
      "127.0.0.1 sea.hub # slipway:registry\n127.0.0.1 apiserver.cluster.local # slipway:api\n",
    );
    await eventually(() => lab.onHost(2, "! pgrep -f systemd-socket-[p]roxyd"));
    await lab.onHost(1, "! systemctl is-active old-registry");
    expect(await oldStore()).toBe(store);
    expect(await lab.json("status")).toMatchObject({ problems: [], drift: [] });
    expect((await lab.json("adopt", "-f", file, "--yes")).plan.steps).toEqual([]);
    expect((await lab.json("plan", "-f", file)).changes).toEqual([]);
    await expectNoFailedCall();
  });

  test("a new worker pulls an image that only sealer's registry had", async () => {
    await lab.json("scale-up", "--nodes", lab.address(3), "--yes");
    await lab.expectPodNetwork(3, image);
    await expectNoFailedCall();
  });

  test("it is upgraded with no failed request", async () => {
    await lab.json("upgrade", newer, "--yes");
    expect(Object.values(await lab.versions())).toEqual(Array(3).fill("v1.34.3"));
    await expectNoFailedCall();
  });

  test("its original master is replaced, and keeps none of the cluster's keys", async () => {
    const keys = await lab.onHost(
      1,
      "cd /etc/kubernetes; sed -sn 3p pki/{ca,sa,etcd/ca}.key; sed -n 's/.*client-key-data: //p' admin.conf",
    );
    const findKeys = () => lab.onHost(1, `grep -rlF -D skip -e '${keys.trim()}' /etc /root /home /var/lib /tmp; true`);
    expect(await findKeys()).toContain("/var/lib/sealer/data/my-cluster/pki/ca.key");
    await lab.json("scale-up", "--masters", lab.address(4), "--yes");
    await lab.json("scale-down", "--masters", lab.address(1), "--yes");
    await lab.useMaster(4);
    await lab.expectEtcdMembers(4);
    expect(await findKeys()).toBe("");
    await lab.onHost(1, "! grep set-by-sealer /etc/hosts");
    await lab.power("stop", 1);
    await lab.kubectl("rollout", "restart", "deployment/web");
    await lab.kubectl("rollout", "status", "deployment/web", "--timeout=3m");
    await lab.expectReadyNodes(2, 3, 4);
    await lab.expectPodNetwork(2, image);
    await expectNoFailedCall();
  });
});
