import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { inOrder } from "../support/in-order.js";
import { describeInLab, eventually, RealLab } from "../support/real-lab.js";
import { BUSYBOX, budget, pod } from "../support/workloads.js";

describeInLab("the wrong target, and what a removal needs, on real hosts", () => {
  let lab: RealLab;
  let backup: string;
  beforeAll(async () => {
    lab = new RealLab();
    await lab.up(5);
    await lab.json("apply", "-f", lab.fileOf([1], [2, 3]), "--yes");
    await lab.json("apply", "-f", lab.fileOf([1], [2, 3, 4]), "--yes");
    await lab.useMaster(1);
    backup = join(lab.home, "backup.tar.gz");
    await lab.json("backup", "--to", backup, "--unencrypted");
  });
  afterAll(() => lab.down());
  inOrder();

  async function expectRefusal(running, text) {
    const { code, stdout, stderr } = await running;
    expect.soft([code, stderr], stdout).toEqual([3, expect.stringContaining(text)]);
  }
  const stopSshd = (number) => lab.onHost(number, "systemctl stop ssh.socket 2>/dev/null; systemctl stop ssh");
  const phaseOf = async (name) => (await lab.pods(`--selector=app=${name}`)).map(({ status }) => status.phase);

  test("a file or flags with the cluster's name and another host change nothing", async () => {
    const file = lab.fileOf([5], []);
    const login = ["--user", lab.ssh.user, "--passwd", lab.ssh.passwd];
    for (const args of [
      ["delete", "-f", file, "--yes"],
      ["run", lab.image, "--cluster", "lab", "--masters", lab.address(5), ...login, "--yes"],
      ["exec", "-f", file, "--", "touch", "/root/reached"],
    ])
      await expectRefusal(lab.slipway(...args), "none of the given hosts belongs to it");
    await expectRefusal(lab.slipway("restore", "--from", backup, "-f", file, "--yes"), "--allow-removal");
    await lab.onHost(1, "test ! -e /root/reached");
    await lab.expectReadyNodes(1, 2, 3, 4);
    await lab.expectAsBefore(5);
  });

  test("exec leaves out a recorded host that another cluster of the name has taken", async () => {
    await lab.onHost(4, "sed -i s/^id=/id=other-/ /var/lib/slipway/owner");
    const { stdout, stderr } = await lab.slipway("exec", "--", "uname", "-n");
    await lab.onHost(4, "sed -i s/^id=other-/id=/ /var/lib/slipway/owner");
    expect(stdout).toContain("host3");
    expect(stdout).not.toContain("host4");
    expect(stdout + stderr).toContain("another cluster named lab");
  });

  test("a host under a new address is known by its mark", async () => {
    const address = "198.18.0.200";
    const device = `$(ip -o address show to ${lab.address(1)} | awk '{ print $2 }')`;
    await lab.onHost(1, `ip address add ${address}/32 dev ${device}`);
    const file = lab.clusterfile({ hosts: [{ ips: [address], roles: ["master"] }] });
    const printed = await lab.slipway("exec", "-f", file, "--hosts", lab.address(2), "--", "uname", "-n");
    await lab.onHost(1, `ip address delete ${address}/32 dev ${device}`);
    expect(printed).toMatchObject({ code: 0, stdout: expect.stringContaining("host2") });
  });

  test("--yes lets neither an older file nor one without workers remove hosts, from any home", async () => {
    await expectRefusal(lab.slipway("apply", "-f", lab.fileOf([1], []), "--yes"), "3 of the 3 workers");
    const older = lab.fileOf([1], [2, 3]);
    writeFileSync(older, `# From last month.\n${readFileSync(older, "utf8")}`);
    await expectRefusal(lab.slipway("apply", "-f", older, "--yes"), "superseded");
    await expectRefusal((await lab.newcomer()).slipway("apply", "-f", older, "--yes"), "superseded");
    await lab.expectReadyNodes(1, 2, 3, 4);
  });

  test("data in a hostPath volume that no pod uses stops the removal of its host, and of no other", async () => {
    const size = { accessModes: ["ReadWriteOnce"], storageClassName: "manual" };
    const spec = { ...size, capacity: { storage: "1Gi" }, hostPath: { path: "/srv/ledger" } };
    const claim = { ...size, resources: { requests: { storage: "1Gi" } } };
    const command = ["sh", "-c", "echo 42 >/data/balance"];
    const writer = { name: "main", image: BUSYBOX, command, volumeMounts: [{ name: "data", mountPath: "/data" }] };
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "ledger" } }];
    await lab.create(
      { apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "ledger" }, spec },
      { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "ledger" }, spec: claim },
      pod("writer", { nodeName: "host2", restartPolicy: "Never", containers: [writer], volumes }),
    );
    await eventually(async () => expect(await phaseOf("writer")).toEqual(["Succeeded"]));
    await lab.kubectl("delete", "pod", "writer");
    await expectRefusal(lab.slipway("scale-down", "--nodes", lab.address(2), "--yes"), "--abandon-volumes");
    const { changes } = await lab.json("plan", "-f", lab.fileOf([1], [3, 4]), "--abandon-volumes");
    expect(changes).toContainEqual(expect.objectContaining({ action: "abandon-volume", host: lab.address(2) }));
    await lab.onHost(4, "mkdir -p /srv/ledger");
    const other = await lab.json("plan", "-f", lab.fileOf([1], [2, 3]));
    expect(other.changes.map(({ action }) => action)).toEqual(["remove-worker"]);
  });

  test("the older file's plan runs once it is approved by its digest", async () => {
    const older = lab.fileOf([1], [2, 3]);
    const { digest, warnings } = await lab.json("plan", "-f", older);
    expect(warnings).toContainEqual(expect.objectContaining({ code: "REMOVAL_NEEDS_APPROVAL", host: lab.address(4) }));
    await lab.json("apply", "-f", older, "--plan-digest", digest);
    await lab.expectReadyNodes(1, 2, 3);
  });

  test("a master and a worker without sshd are drained within their budgets, and said not to be cleaned", async () => {
    await lab.json("apply", "-f", lab.fileOf([1, 5], [2, 3]), "--yes");
    const guarded = [3, 5].map((number) => `db${number}`);
    await lab.create(
      ...guarded.flatMap((name) => [pod(name, { nodeName: name.replace("db", "host") }), budget(name, name)]),
    );
    for (const name of guarded) await eventually(async () => expect(await phaseOf(name)).toEqual(["Running"]));
    await Promise.all([3, 5].map(stopSshd));
    await expectRefusal(lab.slipway("apply", "-f", lab.fileOf([1], [2, 3, 4]), "--yes"), "which still answers");

    const removal = ["scale-down", "--masters", lab.address(5), "--nodes", lab.address(3), "--yes"];
    const blocked = await lab.slipway(...removal, "--drain-timeout", "5s");
    expect([blocked.code, blocked.stderr]).toEqual([1, expect.stringMatching(/db3[\s\S]*db5|db5[\s\S]*db3/)]);
    await lab.expectReadyNodes(1, 2, 3, 5);
    await lab.expectEtcdMembers(1, 5);
    for (const name of guarded) expect(await phaseOf(name)).toEqual(["Running"]);

    await lab.kubectl("delete", "poddisruptionbudget", ...guarded);
    const { code, stderr } = await lab.slipway(...removal);
    expect(code, stderr).toBe(0);
    for (const number of [3, 5]) {
      expect(stderr).toContain(`${lab.address(number)} could not be cleaned`);
      expect(await lab.onHost(number, "pgrep -cxf 'sleep 99999' || true")).toBe("0\n");
    }
    await lab.expectReadyNodes(1, 2);
    await lab.expectEtcdMembers(1);
  });

  test("a worker that has only just died is removed, whatever its pods' budget", async () => {
    await lab.create(pod("last", { nodeName: "host2" }), budget("last", "last"));
    await eventually(async () => expect(await phaseOf("last")).toEqual(["Running"]));
    await lab.power("stop", 2);
    const { plan } = await lab.json("scale-down", "--nodes", lab.address(2), "--yes");
    expect(plan.changes).toEqual([{ action: "remove-worker", host: lab.address(2), detail: "from the cluster only" }]);
    expect(plan.warnings.map(({ code }) => code)).toContain("VOLUME_NOT_CHECKED");
    expect(Object.keys(await lab.nodes())).not.toContain("host2");
  });

  test("a restore onto a fresh machine is refused while the old master serves without sshd, and works once it is down", async () => {
    const restore = ["restore", "--from", backup, "-f", lab.fileOf([4], []), "--yes"];
    await stopSshd(1);
    await expectRefusal(lab.slipway(...restore), "a second control plane");
    await lab.power("stop", 1, 3, 5);
    await lab.json(...restore);
    await lab.useMaster(4);
    await lab.expectEtcdMembers(4);
  });
});
