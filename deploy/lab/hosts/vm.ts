import { existsSync, readFileSync } from "node:fs";
import { cp, mkdir, rename, rm, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { cached } from "../../../lib/cache.js";
import { packagePath } from "../../../lib/package-path.js";
import { runTool } from "../../../lib/programs.js";
import { quote, quoteAll } from "../../../lib/shell.js";
import type { Report } from "../report.js";
import { SYSTEM_PATH } from "../requirements.js";
import { type BaseSystem, baseSystem, runMmdebstrap } from "./base-system.js";
import { labScript } from "./processes.js";
import { type LabHost, macOf } from "./switch.js";

/** Folders in the cache. */
export interface VmParts {
  /** QEMU's packages and their dependencies, unpacked. */
  qemu: string;
  /** Holds the files `kernel`, `initrd` and `disk`. */
  system: string;
}

const QEMU_PACKAGES: string[] = ["qemu-system-x86", "qemu-utils"];
const DISK_INPUTS: string[] = ["make-disk.sh", "init.sh", "exec-agent.pl", "lab-exec.service"];

const vmFile = (name: string): string => packagePath("deploy", "lab", "vm", name);

/** The command that runs one of QEMU's programs with its own libraries, which may be newer than the machine's. */
function qemuProgram({ qemu }: VmParts, name: string): [string, ...string[]] {
  const libraries = join(qemu, "usr/lib/x86_64-linux-gnu");
  return [join(libraries, "ld-linux-x86-64.so.2"), "--library-path", libraries, join(qemu, "usr/bin", name)];
}

async function makeSystem(root: string, folder: string): Promise<void> {
  const work = join(folder, "work");
  for (const copy of [work, join(work, "target")]) await runTool("cp", ["-alT", root, copy]);
  await mkdir(join(work, "out"));
  for (const name of DISK_INPUTS) await cp(vmFile(name), join(work, "lab", name));
  await runTool("chroot", [work, "bash", "/lab/make-disk.sh"], { env: { PATH: SYSTEM_PATH } });
  for (const name of ["kernel", "initrd", "disk"]) await rename(join(work, "out", name), join(folder, name));
  await rm(work, { recursive: true });
}

/** Builds whatever the cache lacks. */
export async function vmParts(base: BaseSystem, report: Report): Promise<VmParts> {
  const qemu = await cached("lab-qemu", [base.suite, QEMU_PACKAGES], (folder) => {
    report(`fetching QEMU from Debian ${base.suite} (once)`);
    return runMmdebstrap(base.suite, "extract", QEMU_PACKAGES, join(folder, "root"));
  });
  const root = await baseSystem(base, report);
  const inputs = [basename(dirname(root)), DISK_INPUTS.map((name) => readFileSync(vmFile(name), "utf8"))];
  const system = await cached("lab-vm", inputs, (folder) => {
    report("building the disk of a VM (once)");
    return makeSystem(root, folder);
  });
  return { qemu: join(qemu, "root"), system };
}

const KERNEL_OPTIONS: string[] = [
  ...["console=ttyS0", "quiet", "net.ifnames=0"],
  // Under emulation, self-tests and mitigations only cost time, and a watchdog would take slowness for a hang.
  ...["cryptomgr.notests", "mitigations=off", "systemd.service_watchdogs=0"],
];

/** File names are relative to the host's folder, because QEMU's options cannot hold a comma. */
export function qemuCommand(parts: VmParts, host: LabHost): string[] {
  return [
    ...qemuProgram(parts, "qemu-system-x86_64"),
    ...["qemu", "seabios"].flatMap((name) => ["-L", join(parts.qemu, "usr/share", name)]),
    ...["-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-sandbox", "on"],
    ...["-machine", "q35", "-accel", "tcg,thread=multi", "-cpu", "Westmere", "-smp", "2", "-m", "3072"],
    ...["-kernel", "base/kernel", "-initrd", "base/initrd", "-append", KERNEL_OPTIONS.join(" ")],
    ...["-fw_cfg", "name=opt/lab/first-boot,file=first-boot.sh"],
    ...["-drive", "file=disk.qcow2,format=qcow2,if=virtio"],
    ...["-netdev", `tap,id=switch,ifname=${host.name},script=no,downscript=no`],
    ...["-device", `virtio-net-pci,netdev=switch,mac=${macOf(host)},romfile=`],
    ...["-device", "virtio-rng-pci"],
    ...["-chardev", "file,id=console,path=start.log,append=on", "-serial", "chardev:console"],
    ...["-chardev", "stdio,id=exec,signal=off"],
    ...["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=exec"],
  ];
}

/** The command that runs a VM from its folder, inside the switch. */
export function powerVmCommand(parts: VmParts, host: LabHost, cgroup: string[]): string[] {
  const power = [process.execPath, packagePath("dist/deploy/lab/hosts/power-vm.js")];
  return ["bash", vmFile("plug-in.sh"), ...cgroup, "--", ...power, ...qemuCommand(parts, host)];
}

/** A VM has no environment from the lab, so set-up-host.sh reaches it with its variables and arguments in front. */
export function renderFirstBoot(variables: Record<string, string>, steps: readonly string[]): string {
  return [
    ...Object.entries(variables).map(([name, value]) => `${name}=${quote(value)}`),
    `set -- ${quoteAll(steps)}`,
    readFileSync(labScript("set-up-host.sh"), "utf8"),
  ].join("\n");
}

/** Gives a new VM a disk that records its changes to the cached one. */
export async function ensureVmDisk(folder: string, parts: VmParts, firstBoot: string): Promise<void> {
  const disk = join(folder, "disk.qcow2");
  // An overlay fits only the disk that it was made from, so its link stays even if the cache has a newer one.
  if (existsSync(disk)) return;
  await mkdir(folder, { recursive: true });
  await rm(join(folder, "base"), { force: true });
  await symlink(parts.system, join(folder, "base"));
  await writeFile(join(folder, "first-boot.sh"), firstBoot, { mode: 0o600 });
  const [program, ...args] = qemuProgram(parts, "qemu-img");
  await runTool(program, [...args, "create", "-f", "qcow2", "-F", "raw", "-b", "base/disk", `${disk}.new`]);
  await rename(`${disk}.new`, disk);
}
