import { readFileSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { cached } from "../../../lib/cache.js";
import { debianSource, type Suite, unpackPackages } from "../../../lib/download/debian-packages.js";
import { runTool } from "../../../lib/programs.js";
import type { Report } from "../report.js";
import { SYSTEM_PATH } from "../requirements.js";
import { labScript } from "./processes.js";

export interface BaseSystem {
  suite: Suite;
  packages: readonly string[];
  /** Which of the kernel's two packet filters the `iptables` command speaks to. */
  iptables: "legacy" | "nft";
  /** A host that shares the machine's kernel is a set of namespaces. A host with its own is a VM. */
  kernel: "shared" | "own";
  /** Packages of a later release. Their files replace the base's, and their scripts do not run. */
  newer?: { suite: Suite; packages: readonly string[] };
}

/** mmdebstrap ignores the machine's apt settings, without which the mirror may be out of reach. */
async function mirrorSettings(): Promise<string> {
  const settings = (await runTool("apt-config", ["dump", "Acquire"])).split("\n");
  return [
    ...settings.filter((line) => /^Acquire::(https?::|Check-)/i.test(line)),
    'Acquire::Retries "3";',
    'Dir::Etc::netrc "/etc/apt/auth.conf";',
    'Dir::Etc::netrcparts "/etc/apt/auth.conf.d";',
    // apt's own unprivileged user cannot enter a private cache folder.
    'APT::Sandbox::User "root";',
    "",
  ].join("\n");
}

/** Puts the packages, with their dependencies, in the new folder `root`. The variant `extract` only unpacks them. */
export async function runMmdebstrap(
  suite: Suite,
  variant: "minbase" | "extract",
  packages: readonly string[],
  root: string,
): Promise<void> {
  const tools = `${root}-tools`;
  await unpackPackages("bookworm", ["mmdebstrap"], tools);
  await writeFile(join(tools, "apt.conf"), await mirrorSettings());
  await writeFile(join(tools, "sources.list"), `${await debianSource(suite)}\n`);
  // INITRD keeps a kernel's package from building an initrd, which the lab makes itself.
  const env = { ...process.env, PATH: SYSTEM_PATH, TMPDIR: tools, INITRD: "No" };
  // mmdebstrap runs in namespaces of its own, so that its mounts and processes end with it, however it ends.
  const isolated = ["--pdeathsig=KILL", "unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"];
  const mmdebstrap = [
    ...["perl", join(tools, "mmdebstrap/usr/bin/mmdebstrap"), "--mode=root", `--variant=${variant}`],
    `--include=${packages.join(",")}`,
    `--aptopt=${join(tools, "apt.conf")}`,
    "--dpkgopt=force-unsafe-io",
    ...[suite, root, join(tools, "sources.list")],
  ];
  await runTool("setpriv", [...isolated, "--mount-proc", ...mmdebstrap], { env });
  await rm(tools, { recursive: true });
  // The machine's apt settings may hold a password.
  for (const file of ["sources.list", "apt.conf.d/99mmdebstrap"])
    await rm(join(root, "etc/apt", file), { force: true });
}

async function bootstrap(system: BaseSystem, report: Report): Promise<string> {
  const { suite, packages, iptables, kernel } = system;
  const finish = labScript("finish-base.sh");
  const entry = await cached("lab-base", [system, readFileSync(finish, "utf8")], async (folder) => {
    report(`building the hosts' file system from Debian ${suite} (once)`);
    await runMmdebstrap(suite, "minbase", packages, join(folder, "root"));
    await runTool("bash", [finish, join(folder, "root"), iptables, kernel], { env: { PATH: SYSTEM_PATH } });
  });
  return join(entry, "root");
}

/** Returns the root file system that hosts share, read-only, below their own changes. */
export async function baseSystem({ newer, ...system }: BaseSystem, report: Report): Promise<string> {
  const plain = await bootstrap(system, report);
  if (!newer) return plain;
  const entry = await cached("lab-base", [basename(dirname(plain)), newer], async (folder) => {
    report(`adding ${newer.packages.length} packages of Debian ${newer.suite} to the hosts' file system (once)`);
    const [unpacked, root] = [join(folder, "packages"), join(folder, "root")];
    await unpackPackages(newer.suite, newer.packages, unpacked);
    // The two trees share their files by hard links, so a file is replaced here and never written to.
    for (const tree of [plain, ...newer.packages.map((name) => join(unpacked, name))]) {
      await runTool("cp", ["-alT", "--remove-destination", tree, root]);
    }
    await rm(unpacked, { recursive: true });
  });
  return join(entry, "root");
}
