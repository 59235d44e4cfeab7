import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  type Lab,
  labDown,
  labExec,
  labImage,
  labRun,
  labStart,
  labStop,
  labUp,
  whyLabCannotRun,
} from "../../deploy/lab/index.js";
import { readImage } from "../../lib/images/read-image.js";

const reason: string | undefined = whyLabCannotRun();
if (reason) console.warn(`Skipping the lab's safety tests: ${reason}.`);

const TIMED_OUT = 124;
const quietly = (): void => undefined;
const read = (path: string): string => readFileSync(path, "utf8").trim();
const shell = (script: string, ...args: string[]): string =>
  execFileSync("bash", ["-c", script, "bash", ...args], { encoding: "utf8" }).trim();

/** What a lab must never change. */
function machineState(): string {
  return shell(`
    cat /proc/self/mountinfo /proc/swaps; uname -n; ls /sys/class/net; cat /proc/net/route
    cd /proc/sys; cat net/ipv4/ip_forward vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops`);
}

function cgroupsOf(home: string): string[] {
  return (JSON.parse(read(join(home, "lab/lab.json"))) as { cgroup: string[] }).cgroup;
}

function processesIn(folder: string): number[] {
  return shell('find "$1" -name cgroup.procs -exec cat {} +', folder).split("\n").filter(Boolean).map(Number);
}

describe.skipIf(reason)("the lab", () => {
  let scratch: string;
  let home: string;
  let otherHome: string;
  let before: string;
  let lab: Lab;

  const inHost = (name: string, script: string): Promise<number> => labExec(home, name, ["bash", "-ec", script]);
  const connect = (address: string): string[] => ["timeout", "4", "bash", "-c", `</dev/tcp/${address}/22`];
  const addressOf = (index: number): string => lab.hosts[index]?.address ?? "";

  /** Runs a script in the switch, and gives what it printed. */
  async function fromSwitch(script: string): Promise<string> {
    const file = join(scratch, "printed");
    expect(await labRun(home, ["bash", "-ec", `exec >"$0"; ${script}`, file])).toBe(0);
    return read(file);
  }

  function overSsh(index: number, command: string): Promise<string> {
    const options = "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=error";
    return fromSwitch(`ssh -n ${options} -i '${lab.ssh.pk}' ${lab.ssh.user}@${addressOf(index)} '${command}'`);
  }

  beforeAll(async () => {
    scratch = mkdtempSync(join(tmpdir(), "slipway-lab-"));
    // A space, a comma and a colon each mean something to a mount option.
    home = join(scratch, "a home,with:marks");
    otherHome = join(scratch, "other");
    before = machineState();
    await labUp(home, 1, quietly);
    await inHost("host1", "touch /run/not-rebooted");
    lab = await labUp(home, 2, quietly);
  });

  afterAll(async () => {
    await Promise.all([labDown(home), labDown(otherHome)]);
    rmSync(scratch, { recursive: true });
  });

  test("adds hosts without disturbing those that run", async () => {
    expect(lab.hosts.map(({ name }) => name)).toEqual(["host1", "host2"]);
    for (const { address } of lab.hosts) expect(address).toMatch(/^198\.1[89]\./);
    expect(await inHost("host1", "test -e /run/not-rebooted")).toBe(0);
  });

  test("gives each host its own identity, and takes both the key and the password", async () => {
    const identity = "cat /etc/hostname /etc/machine-id; cut -d\\  -f2 /etc/ssh/ssh_host_ed25519_key.pub";
    const lines = `${await overSsh(0, identity)}\n${await overSsh(1, identity)}`.split("\n");
    expect(new Set(lines).size).toBe(6);

    const askPass = join(scratch, "ask-pass");
    writeFileSync(askPass, `#!/bin/sh\necho ${lab.ssh.passwd}\n`, { mode: 0o700 });
    const ssh = `SSH_ASKPASS='${askPass}' SSH_ASKPASS_REQUIRE=force ssh -n -F /dev/null -o PubkeyAuthentication=no`;
    const unknownHost = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=error";
    expect(await fromSwitch(`${ssh} ${unknownHost} ${lab.ssh.user}@${addressOf(1)} hostname`)).toBe("host2");
  });

  test("changes no mount, link, route or kernel setting of the machine", () => {
    expect(machineState()).toBe(before);
  });

  test("connects the switch to the hosts and to nothing else", async () => {
    const links = await fromSwitch("ip -brief link | cut -d' ' -f1 | cut -d@ -f1 | sort");
    expect(links.split("\n")).toEqual(["host1", "host2", "lo", "switch"]);
    expect(await fromSwitch("ip route | cut -d' ' -f1")).toBe("198.18.0.0/24");
    expect(await fromSwitch("cat /proc/sys/net/ipv4/ip_forward")).toBe("0");
  });

  test("withholds the capabilities that reach the machine, over SSH and from lab exec", async () => {
    // CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_SYS_BOOT and CAP_SYS_TIME.
    const dangerous = [16, 17, 22, 25].reduce((mask, bit) => mask | (1n << BigInt(bit)), 0n);
    await inHost("host1", "grep CapBnd /proc/self/status >/run/from-exec");
    const lines = (await overSsh(0, "cat /run/from-exec; grep -h CapBnd /proc/1/status /proc/self/status")).split("\n");
    expect(lines.map((line) => BigInt(`0x${line.split("\t")[1]}`) & dangerous)).toEqual([0n, 0n, 0n]);
  });

  test("shows a host no disk or watchdog, and no writable setting of the machine", async () => {
    expect(await overSsh(0, "find /dev -type b -o -name watchdog\\*")).toBe("");
    const writable = await overSsh(0, "find /proc/sys -path /proc/sys/net -prune -o -type f -writable -print");
    expect(writable).toContain("/proc/sys/kernel/panic");
    const files = `${writable.split("\n").join(" ")} $(ls /proc/sysrq-trigger 2>/dev/null)`;
    expect(await overSsh(0, `stat -f -c %T ${files} | sort -u`)).toBe("tmpfs");
    expect(await overSsh(0, "findmnt -no OPTIONS --mountpoint /sys")).toMatch(/^ro,/);
  });

  test("caps the memory and tasks of the whole lab", () => {
    const limits = (...files: string[]): string[] =>
      cgroupsOf(home)
        .flatMap((folder) => files.map((file) => join(folder, file)))
        .filter((path) => existsSync(path))
        .map(read);
    expect(limits("memory.max", "memory.limit_in_bytes")).toEqual([String(12 * 2 ** 30)]);
    expect(limits("pids.max")).toEqual(["12000"]);
  });

  test("lab run changes the network namespace and nothing else", async () => {
    const facts = "pwd; echo $PATH; cut -d' ' -f5 /proc/$$/stat; readlink /proc/self/ns/{mnt,pid,uts}";
    expect(await fromSwitch(facts)).toBe(shell(facts));
    expect(await fromSwitch("readlink /proc/self/ns/net")).not.toBe(readlinkSync("/proc/self/ns/net"));
    expect(await fromSwitch("ip -brief link show lo")).toContain("UP");
    expect(await labRun(home, ["sh", "-c", "exit 7"])).toBe(7);
    expect(await labRun(home, ["sh", "-c", "kill -TERM $$"])).toBe(143);
  });

  test("a stopped host is silent, and starts again with its disk but not its memory", async () => {
    await inHost("host2", "touch /root/on-disk /run/in-memory");
    await labStop(home, "host2");
    const attempts = [labRun(home, connect(addressOf(1))), labExec(home, "host1", connect(addressOf(1)))];
    expect(await Promise.all(attempts)).toEqual([TIMED_OUT, TIMED_OUT]);
    await expect(inHost("host2", "true")).rejects.toThrow("host2 is off");

    await labStart(home, "host2");
    expect(await labExec(home, "host1", connect(addressOf(1)))).toBe(0);
    expect(await inHost("host2", "test -e /root/on-disk; test ! -e /run/in-memory")).toBe(0);
  });

  test("a host that reboots comes back by itself", async () => {
    await inHost("host2", "touch /run/in-memory; systemd-run --quiet --no-block systemctl reboot");
    const hasRebooted = (): Promise<number> => inHost("host2", "test ! -e /run/in-memory").catch(() => 1);
    await expect.poll(hasRebooted, { timeout: 60_000, interval: 300 }).toBe(0);
  });

  test("labs under two homes do not meet", async () => {
    await labUp(otherHome, 1, quietly);
    expect(await labExec(otherHome, "host1", ["test", "-e", "/run/not-rebooted"])).toBe(1);
    await labDown(otherHome);
    expect(await inHost("host1", "test -e /run/not-rebooted")).toBe(0);
  });

  test("leaves alone a folder named lab that it did not make", async () => {
    const notes = join(otherHome, "lab/notes");
    mkdirSync(join(otherHome, "lab"), { recursive: true });
    writeFileSync(notes, "mine");
    await expect(labUp(otherHome, 1, quietly)).rejects.toThrow("did not make");
    await labDown(otherHome);
    expect(read(notes)).toBe("mine");
  });

  test.each(["1.34.3", "1.33.4"])("makes an image of Kubernetes %s", async (kubernetesVersion) => {
    const { source } = await labImage({ kubernetesVersion }, quietly);
    expect(JSON.stringify(await readImage(source))).toContain(`"v${kubernetesVersion}"`);
  });

  test("refuses a host, a count or a version that cannot be", async () => {
    const badInput = { kind: "FAILURE_KIND_INPUT" };
    await expect(labStop(home, "../switch")).rejects.toMatchObject(badInput);
    await expect(labUp(home, 0, quietly)).rejects.toMatchObject(badInput);
    await expect(labImage({ kubernetesVersion: "latest" }, quietly)).rejects.toMatchObject(badInput);
  });

  test("lab down after a crash ends every process, and deletes nothing across a mount", async () => {
    const cgroups = cgroupsOf(home);
    const [cgroup = ""] = cgroups;
    const processes = processesIn(cgroup);
    expect(processes.length).toBeGreaterThan(8);
    for (const pid of processesIn(join(cgroup, "switch"))) process.kill(pid, "SIGKILL");
    const [precious, mountPoint] = [join(scratch, "precious"), join(home, "lab/hosts/host1/mounted")];
    shell('mkdir "$1" "$2" && echo kept >"$1/file" && mount --bind "$1" "$2"', precious, mountPoint);

    await labDown(home);

    expect(read(join(precious, "file"))).toBe("kept");
    expect([join(home, "lab"), ...cgroups].filter((path) => existsSync(path))).toEqual([]);
    // An ended process stays listed, without a namespace, until its parent collects it.
    expect(processes.filter((pid) => existsSync(`/proc/${pid}/ns/net`))).toEqual([]);
    expect(machineState()).toBe(before);
    await expect(labRun(home, ["true"])).rejects.toThrow("not up");
  });
});
