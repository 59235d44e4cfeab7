import { dirname, join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { LIST_DISKS, mountDisks, ROOTFS } from "../support/data-disks.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const POD_LOGS = "/var/log/pods";
const NOEXEC = [
  "/var/lib/etcd",
  "/var/lib/containerd",
  "/var/lib/kubelet",
  "/var/lib/slipway",
  `${ROOTFS}/registry`,
  POD_LOGS,
];
const PATCHES = "/srv/patches";

describeInLab("a master with uutils, and a disk for every data folder", () => {
  let lab: RealLab;
  let asFound: string;
  inOrder();
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(["ubuntu-like"]);
    // The kubelet removes whatever it finds among the pods' logs.
    await lab.onHost(
      1,
      `${mountDisks([dirname(dirname(ROOTFS)), ...NOEXEC])}; rm ${POD_LOGS}/.owner
      for folder in ${NOEXEC.join(" ")}; do mount -o remount,bind,noexec $folder; done`,
    );
    asFound = await lab.onHost(1, LIST_DISKS);
  });
  afterEach(async ({ task }) => {
    if (task.result?.state === "fail" && !task.result.errors?.[0]?.message.startsWith("not run"))
      process.stderr.write(await lab.onHost(1, "journalctl -u kubelet -u containerd -n 40 --no-pager | cut -c1-300"));
  });
  afterAll(() => lab.down());

  // kubeadm fails until the folder exists.
  const apply = (): string[] => [
    "apply",
    "-f",
    lab.fileOf([1], [], {}, { kind: "InitConfiguration", patches: { directory: PATCHES } }),
    "--yes",
  ];

  test("an install that fails is rolled back, and leaves each disk as found", async () => {
    const { code, stderr } = await lab.slipway(...apply());
    expect([code, stderr]).toEqual([1, expect.stringContaining(PATCHES)]);
    expect(await lab.onHost(1, LIST_DISKS)).toBe(asFound);
  });

  test("a failed install that was kept is finished by the same command", async () => {
    expect((await lab.slipway(...apply(), "--on-failure", "keep")).code).toBe(1);
    await lab.onHost(1, `mkdir ${PATCHES}`);
    await lab.json(...apply());
    await lab.useMaster(1);
    await lab.expectReadyNodes(1);
    expect(await lab.onHost(1, "ls /var/lib/etcd")).toBe("lost+found\nmember\n");
  });

  test("a backup is restored onto the same disks", async () => {
    const backup = join(lab.home, "backup.tar.gz");
    await lab.kubectl("create", "configmap", "earlier");
    await lab.json("backup", "--unencrypted", "--to", backup);
    await lab.kubectl("delete", "configmap", "earlier");
    await lab.json("restore", "--from", backup, "--yes");
    await lab.useMaster(1);
    await lab.kubectl("get", "configmap", "earlier");
  });

  test("delete leaves each disk mounted and as found", async () => {
    await lab.json("delete", "--yes");
    expect(await lab.onHost(1, LIST_DISKS)).toBe(asFound);
  });
});
