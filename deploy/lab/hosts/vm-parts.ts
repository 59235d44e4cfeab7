import { readFileSync } from "node:fs";
import { cp, mkdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { cached } from "../../../lib/cache.js";
import { packagePath } from "../../../lib/package-path.js";
import { runTool } from "../../../lib/programs.js";
import type { Report } from "../report.js";
import { SYSTEM_PATH } from "../requirements.js";
import { type BaseSystem, baseSystem, runMmdebstrap } from "./base-system.js";

/** Folders in the cache. */
export interface VmParts {
  /** QEMU's packages and their dependencies, unpacked. */
  qemu: string;
  /** Holds the files `kernel`, `initrd` and `disk`. */
  system: string;
}

const QEMU_PACKAGES: string[] = ["qemu-system-x86", "qemu-utils"];
const DISK_INPUTS: string[] = ["make-disk.sh", "init.sh", "exec-agent.pl", "lab-exec.service"];

export const vmFile = (name: string): string => packagePath("deploy", "lab", "vm", name);

/** The command that runs one of QEMU's programs with its own libraries, which may be newer than the machine's. */
export function qemuProgram({ qemu }: VmParts, name: string): [string, ...string[]] {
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
