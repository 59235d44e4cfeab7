import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

// Scripts fill in these files on the host, so no unit test sees them whole.
const CONFIGURATION = [
  "/etc/systemd/system/{containerd,slipway-proxy,slipway-registry}.service",
  "/etc/systemd/system/slipway-network.{service,path}",
  "/etc/systemd/system/{containerd,kubelet}.service.d/zz-slipway-network.conf",
  "/etc/systemd/system/kubelet.service.d/slipway-hardening.conf",
  "/etc/kubernetes/slipway/audit-policy.yaml",
  "/etc/containerd/config.toml",
  "/opt/slipway-image/registry/config.yml",
];

describeInLab("a master and a worker on real hosts", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(2);
  });
  afterAll(() => lab.down());
  inOrder();

  test("apply installs a cluster in which a pod resolves a Service's name", async () => {
    expect(await lab.json("apply", "-f", lab.fileOf([1], [2]), "--yes")).toMatchObject({ state: "succeeded" });
    await lab.useMaster(1);
    await lab.expectReadyNodes(1, 2);
    await lab.expectEtcdMembers(1);
    await lab.expectPodNetwork(2);
  });

  test("status finds no problem, and the same file plans nothing", async () => {
    expect(await lab.json("status")).toMatchObject({ installed: true, problems: [], drift: [] });
    expect(await lab.json("plan", "-f", lab.fileOf([1], [2]))).toMatchObject({ changes: [], steps: [] });
  });

  test("the master's systemd units and configuration files are as pinned", async () => {
    const files = await lab.onHost(1, `tail -n +1 ${CONFIGURATION.join(" ")}`);
    await expect(files).toMatchFileSnapshot("golden/master-configuration.txt");
  });

  test("delete leaves both hosts as they were", async () => {
    await lab.json("delete", "--yes");
    await lab.expectAsBefore(1, 2);
  });
});
