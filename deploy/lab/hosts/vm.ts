import { existsSync, readFileSync } from "node:fs";
import { mkdir, rename, rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { packagePath } from "../../../lib/package-path.js";
import { runTool } from "../../../lib/programs.js";
import { quote, quoteAll } from "../../../lib/shell.js";
import { type LabHost, macOf } from "./addresses.js";
import { labScript } from "./start-daemon.js";
import { qemuProgram, type VmParts, vmFile } from "./vm-parts.js";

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
    ...[
      "-chardev",
      "stdio,id=exec,signal=off",
      "-device",
      "virtio-serial-pci",
      "-device",
      "virtserialport,chardev=exec",
    ],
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
