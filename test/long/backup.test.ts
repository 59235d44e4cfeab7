import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { markOfImage, pushImage } from "../support/lab-registry.js";
import { describeInLab, eventually, RealLab, SLIPWAY } from "../support/real-lab.js";

describeInLab("backup and restore, on real hosts", () => {
  let lab: RealLab;
  let backup: string;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(6);
    backup = join(lab.home, "lab backup.tar.gz");
  });
  afterAll(() => lab.down());
  inOrder();

  const KEY = "c2xpcHdheS10ZXN0LWtleS0wMTIzNDU2Nzg5YWJjZGU=";
  const ENCRYPTION = "/etc/kubernetes/pki/encryption.yaml";
  const encrypting = {
    kind: "ClusterConfiguration",
    apiServer: { extraArgs: { "encryption-provider-config": ENCRYPTION } },
  };
  const fileOf = (masters, nodes = [4]) => lab.fileOf(masters, nodes, {}, encrypting);
  const secrets = async () => (await lab.kubectl("get", "secrets", "-o", "name")).trimEnd().split("\n");

  async function expectRestored(master) {
    await lab.useMaster(master);
    expect(await secrets()).toEqual(["secret/before"]);
    expect(await lab.kubectl("get", "secret", "before", "-o", "jsonpath={.data.word}")).toBe(btoa("kept"));
    await lab.kubectl("rollout", "restart", "deployment/web");
    await lab.kubectl("rollout", "status", "deployment/web", "--timeout=4m");
  }

  test("a backup is readable by its owner only, and by tar and sha256sum", async () => {
    const providers = [{ aescbc: { keys: [{ name: "one", secret: KEY }] } }];
    const config = {
      apiVersion: "apiserver.config.k8s.io/v1",
      kind: "EncryptionConfiguration",
      resources: [{ resources: ["secrets"], providers }],
    };
    await lab.onHost(1, `mkdir -p /etc/kubernetes/pki; echo '${JSON.stringify(config)}' >${ENCRYPTION}`);
    await lab.json("apply", "-f", fileOf([1, 2, 3]), "--yes");
    await lab.useMaster(1);
    await lab.kubectl("create", "secret", "generic", "before", "--from-literal=word=kept");
    const idle = ["sh", "-c", "trap exit TERM; sleep 86400 & wait"];
    await lab.kubectl("create", "deployment", "web", "--image=sea.hub:5000/library/busybox:lab", "--", ...idle);
    await lab.kubectl("rollout", "status", "deployment/web", "--timeout=3m");

    expect(await lab.json("backup", "--unencrypted", "--to", backup)).toMatchObject({ cluster: "lab", file: backup });
    expect(statSync(backup).mode & 0o777).toBe(0o600);
    const check = 'cd "$(mktemp -d -p "$1")" && tar xzf "$0" && sha256sum --check SHA256SUMS';
    expect(await lab.succeeds(lab.inside("sh", "-c", check, backup, lab.home))).toContain("etcd-snapshot.db: OK");
    await lab.kubectl("create", "secret", "generic", "after", "--from-literal=word=dropped");
    await pushImage(lab, 3, "team/tool:v1", "outlives a restore");
  });

  test("a damaged backup is refused, and nothing changes", async () => {
    const bytes = readFileSync(backup);
    bytes[bytes.length >> 1] ^= 1;
    writeFileSync(`${backup}.damaged`, bytes);
    const { code, stderr } = await lab.slipway("restore", "--from", `${backup}.damaged`, "--yes");
    expect([code, stderr]).toEqual([2, expect.stringContaining("the file is damaged")]);
    expect(await secrets()).toEqual(["secret/after", "secret/before"]);
  });

  test("after quorum is lost, restore goes on with the master that is left, though it is killed midway", async () => {
    await lab.power("stop", 1, 2);
    const status = await lab.slipway("status");
    expect([status.code, status.stderr]).toEqual([1, expect.stringContaining("slipway restore")]);

    const killed = lab.daemon([...SLIPWAY, "restore", "--from", backup, "--yes"]);
    await killed.prints("restore: started");
    await lab.stopDaemons();
    const { id } = await lab.json("restore", "--from", backup, "--yes");
    expect(killed.stderr).toContain(`Operation ${id}`);
    await expectRestored(3);
    await lab.expectReadyNodes(3, 4);
    await lab.expectEtcdMembers(3);
    expect(await lab.onHost(3, "ls /var/lib/sealer/data/lab/etcd-before-*/member/snap")).toContain("db");
    expect(await markOfImage(lab, 4, "team/tool:v1")).toBe("outlives a restore");
  });

  test("the lost masters come back with a quorum of their own, and apply joins them to the restored cluster", async () => {
    await lab.power("start", 1, 2);
    await lab.useMaster(1);
    await eventually(async () => expect(await secrets()).toContain("secret/after"));
    await lab.json("apply", "-f", fileOf([1, 2, 3]), "--yes");
    await expectRestored(1);
    await lab.expectReadyNodes(1, 2, 3, 4);
    await lab.expectEtcdMembers(1, 2, 3);
  });

  test("with all masters wiped, a newcomer restores onto fresh ones, and the old worker becomes Ready", async () => {
    await lab.power("wipe", 1, 2, 3);
    const newcomer = await lab.newcomer();
    await newcomer.json("restore", "--from", backup, "-f", fileOf([5, 6, 2]), "--yes");
    await expectRestored(6);
    await lab.expectReadyNodes(2, 4, 5, 6);
    await lab.expectEtcdMembers(2, 5, 6);
    expect(await markOfImage(lab, 4, "library/busybox:lab")).toBe("");
    expect(await newcomer.json("status")).toMatchObject({ problems: [], drift: [] });

    const found = await lab.inside(
      "grep",
      "-rlF",
      "-e",
      KEY,
      "-e",
      "/registry/deployments",
      "--exclude-dir=lab",
      "--exclude-dir=tmp.*",
      "--exclude-dir=blobs",
      lab.home,
    );
    expect(found).toMatchObject({ code: 1, stdout: "" });
    await newcomer.json("delete", "--yes");
    await lab.expectAsBefore(4, 5, 6);
  });
});
