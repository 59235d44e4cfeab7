import { existsSync, readFileSync } from "node:fs";
import { chmod, mkdir, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { runTool } from "../../../lib/programs.js";
import { waitFor } from "../../../lib/waiting.js";
import { SYSTEM_PATH } from "../requirements.js";
import { firstHosts, GATEWAY, type LabHost, MAX_HOSTS, macOf, PREFIX_LENGTH } from "./addresses.js";
import { baseSystem } from "./base-system.js";
import { below, describeHierarchies, endCgroup, makeCgroup, processesIn } from "./cgroups.js";
import type { HostKind } from "./kinds.js";
import { readPublicKey } from "./login.js";
import { removeFolder } from "./remove-folder.js";
import { labScript, startDaemon } from "./start-daemon.js";

/** A lab whose switch runs. */
export interface RunningLab {
  folder: string;
  cgroup: string[];
  switchEntry: string;
}

const DROPPED_CAPABILITIES = "-sys_boot,-sys_time,-sys_module,-sys_rawio";

const folderOf = (lab: RunningLab, host: LabHost): string => join(lab.folder, "hosts", host.name);

function succeedsInSwitch(lab: RunningLab, argv: string[]): Promise<boolean> {
  return runTool("nsenter", [lab.switchEntry, ...argv], { env: { PATH: SYSTEM_PATH } }).then(
    () => true,
    () => false,
  );
}

function answersSsh(lab: RunningLab, { address }: LabHost): Promise<boolean> {
  const readBanner = 'read -r banner <"/dev/tcp/$0/22" && [[ $banner == SSH-* ]]';
  return succeedsInSwitch(lab, ["timeout", "0.5", "bash", "-c", readBanner, address]);
}

/** Only once it is systemd: until then the first process still sees the machine's files. */
function initOf(lab: RunningLab, host: LabHost): number | undefined {
  const depthOf = (status: string): number => /^NSpid:(.*)$/m.exec(status)?.[1]?.split("\t").length ?? 0;
  const hostDepth = depthOf(readFileSync("/proc/self/status", "utf8")) + 1;
  return processesIn(below(lab.cgroup, `${host.name}/machine`)).find((pid) => {
    try {
      const status = readFileSync(`/proc/${pid}/status`, "utf8");
      return /^Name:\tsystemd$/m.test(status) && /^NSpid:.*\t1$/m.test(status) && depthOf(status) === hostDepth;
    } catch {
      // It ended since it was listed.
      return false;
    }
  });
}

async function ensureDisk(folder: string, kind: HostKind): Promise<void> {
  if (existsSync(join(folder, "base"))) return;

  const base = await baseSystem(kind.base, () => undefined);
  for (const part of ["upper", "work", "root"]) await mkdir(join(folder, part), { recursive: true });
  await chmod(join(folder, "upper"), 0o755);
  if (!existsSync(join(folder, "installed"))) await runTool("cp", ["-aT", join(base, "var"), join(folder, "var")]);
  // The link dangles if the cache has moved.
  await rm(join(folder, "base"), { force: true });
  await symlink(base, join(folder, "base"));
}

/** A power cut. The cable goes first, so that no peer hears of the connections that end. */
export async function stopHost(lab: RunningLab, host: LabHost): Promise<void> {
  await succeedsInSwitch(lab, ["ip", "link", "set", host.name, "down"]);
  await endCgroup(below(lab.cgroup, host.name));
  // The kernel removes a dead namespace's links only some time later. This fails if it already has.
  await succeedsInSwitch(lab, ["ip", "link", "delete", host.name]);
}

/** The next boot is that of a new machine. */
export async function wipeHost(lab: RunningLab, host: LabHost): Promise<void> {
  await stopHost(lab, host);
  if (existsSync(folderOf(lab, host))) await removeFolder(folderOf(lab, host), "installed");
}

/** Makes the host if it is new, boots it unless it runs, and returns when it answers on port 22. */
export async function ensureHostRunning(lab: RunningLab, host: LabHost, kind: HostKind): Promise<void> {
  if (initOf(lab, host) !== undefined) {
    // It may still be booting. Silence is no failure, since its sshd may have been stopped on purpose.
    await waitFor(() => answersSsh(lab, host), { timeoutMs: 10_000 });
    return;
  }
  await stopHost(lab, host);
  const folder = folderOf(lab, host);
  await ensureDisk(folder, kind);
  const cgroup = below(lab.cgroup, host.name);
  makeCgroup(cgroup, "branch");
  for (const part of ["power", "machine"]) makeCgroup(below(cgroup, part), "leaf");
  const neighbours = firstHosts(MAX_HOSTS).filter(({ name }) => name !== host.name);
  await startDaemon({
    title: host.name,
    argv: ["nsenter", lab.switchEntry, "bash", labScript("power-host.sh"), ...cgroup],
    folder,
    env: {
      LAB_NAME: host.name,
      LAB_ADDRESS: host.address,
      LAB_PREFIX: String(PREFIX_LENGTH),
      LAB_MAC: macOf(host),
      LAB_GATEWAY: GATEWAY,
      LAB_NEIGHBOURS: neighbours
        .map((each) => `neighbour add ${each.address} lladdr ${macOf(each)} dev eth0 nud permanent`)
        .join("\n"),
      LAB_HIERARCHIES: describeHierarchies(),
      LAB_PUBLIC_KEY: await readPublicKey(lab.folder),
      LAB_SET_UP: kind.setUp.join(" "),
      LAB_MOUNTS: Object.entries(kind.mounts ?? {})
        .map((mount) => mount.join(" "))
        .join("\n"),
      LAB_DROPPED_CAPABILITIES: DROPPED_CAPABILITIES,
    },
    isReady: () => answersSsh(lab, host),
  });
}

/** The command of this machine that runs `argv` inside the host, or undefined if the host is off. */
export function commandInHost(lab: RunningLab, host: LabHost, argv: readonly string[]): string[] | undefined {
  const init = initOf(lab, host);
  if (init === undefined) return undefined;
  const cgroup = below(lab.cgroup, `${host.name}/machine`);
  return ["bash", labScript("enter-host.sh"), String(init), DROPPED_CAPABILITIES, ...cgroup, "--", ...argv];
}
