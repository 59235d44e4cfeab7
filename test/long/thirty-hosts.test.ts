import { existsSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { below } from "../../deploy/lab/hosts/cgroups.js";
import { labFolder, readRecord } from "../../deploy/lab/hosts/lab-folder.js";
import { packagePath } from "../../lib/package-path.js";
import { SHUT_OUT_SLIPWAY } from "../support/lock-down.js";
import { describeInLab, RealLab } from "../support/real-lab.js";

const HOSTS = Array.from({ length: 30 }, (_, index) => index + 1);
const BASTION = 31;
const USUAL_WEIGHTS = { "cpu.shares": 1024, "cpu.weight": 100 };

/** A real master has processors of its own. With a thirtieth of the machine, its API server fails its probes. */
function weighAsMuchAsAllHosts(lab: RealLab, name: string) {
  const { cgroup } = readRecord(labFolder(lab.home));
  for (const [file, usual] of Object.entries(USUAL_WEIGHTS)) {
    for (const path of below(cgroup, `${name}/${file}`).filter(existsSync)) {
      writeFileSync(path, String(usual * HOSTS.length));
    }
  }
}

describeInLab("30 hosts behind a bastion that resets a third of its handshakes", () => {
  let lab: RealLab;
  beforeAll(async () => {
    lab = new RealLab();
    lab.env.SLIPWAY_LAB_MEMORY_MIB = "16384";
    await lab.up(BASTION);
    weighAsMuchAsAllHosts(lab, "host1");
    for (const number of HOSTS) await lab.onHost(number, SHUT_OUT_SLIPWAY);
  });
  afterAll(() => lab.down());

  test("all join in one run", { timeout: 40 * 60_000 }, async () => {
    const front = lab.daemon([
      process.execPath,
      packagePath("test/support/flaky-front.mjs"),
      "2200",
      lab.address(BASTION),
    ]);
    await front.prints("listening");
    const file = lab.fileOf([1], HOSTS.slice(1), { ssh: { pk: lab.ssh.pk, bastion: "127.0.0.1:2200" } });

    await lab.json("apply", "-f", file, "--yes");

    expect(front.stdout).toContain("dropped");
    const names = await lab.onHost(1, "kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes -o name");
    expect(names.trim().split("\n").sort()).toEqual(HOSTS.map((number) => `node/host${number}`).sort());
  });
});
