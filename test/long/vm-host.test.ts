import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { processesIn } from "../../deploy/lab/hosts/cgroups.js";
import { readRecord } from "../../deploy/lab/hosts/lab-folder.js";
import { inOrder } from "../support/in-order.js";
import { describeInLab, RealLab, SLIPWAY } from "../support/real-lab.js";

const BOOT_ID = "cat /proc/sys/kernel/random/boot_id";
const HOST_KEY = "cat /etc/ssh/ssh_host_ed25519_key.pub";

describeInLab("a VM beside a namespace host, with no cluster", () => {
  const lab = new RealLab();
  const exec = (...argv: string[]) => lab.outside("lab", "exec", "host2", "--", ...argv);
  const labProcesses = () => processesIn(readRecord(join(lab.home, "lab")).cgroup);
  beforeAll(() => lab.upHosts(["debian13", "vm"]));
  afterAll(() => lab.down());
  inOrder();

  test("boots its own kernel with no failed unit, and its only link leads to the other host", async () => {
    expect(await lab.onHost(2, "systemctl is-system-running --wait; systemctl --failed --no-legend")).toBe("running\n");
    expect(await lab.onHost(2, "systemd-detect-virt; ls /sys/class/net")).toBe("qemu\neth0\nlo\n");
    expect(await lab.onHost(2, `head -c 8 </dev/tcp/${lab.address(1)}/22`)).toBe("SSH-2.0-");
    const commands = labProcesses().map((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8"));
    expect(commands).toContainEqual(expect.stringContaining("qemu-system-x86_64"));
  });

  test("exec passes bytes both ways and the exit code, with sshd stopped and the link down", async () => {
    await lab.onHost(2, "systemctl stop ssh; ip link set eth0 down");
    const [input, argv] = [randomBytes(200_000), ["sh", "-c", "cat; echo failed >&2; exit 3"]];
    const result = spawnSync(SLIPWAY[0], [SLIPWAY[1], "lab", "exec", "host2", "--", ...argv], { env: lab.env, input });
    expect([result.status, String(result.stderr), result.stdout.equals(input)]).toEqual([3, "failed\n", true]);
  });

  test("a reboot from inside ends a running command, and the host comes back with its disk", async () => {
    const before = await lab.onHost(2, `echo kept >/root/note; ${BOOT_ID}`);
    expect((await exec("sh", "-c", "systemctl reboot; sleep infinity")).code).not.toBe(0);
    const hasRebooted = async () => expect(await lab.onHost(2, BOOT_ID)).not.toBe(before);
    await vi.waitFor(hasRebooted, { timeout: 480_000, interval: 2_000 });
    expect(await lab.onHost(2, "cat /root/note")).toBe("kept\n");
  });

  test("a stopped VM is off, and wipe puts a new machine in its place", async () => {
    const key = await lab.onHost(2, HOST_KEY);
    await lab.power("stop", 2);
    expect(await exec("true")).toMatchObject({ code: 2, stderr: expect.stringContaining("host2 is off") });
    await lab.power("wipe", 2);
    expect(await lab.onHost(2, `test ! -e /root/note && ${HOST_KEY}`)).not.toBe(key);
  });

  test("down ends QEMU", async () => {
    const { cgroup } = readRecord(join(lab.home, "lab"));
    await lab.succeeds(lab.outside("lab", "down"));
    expect(processesIn(cgroup)).toEqual([]);
  });
});
