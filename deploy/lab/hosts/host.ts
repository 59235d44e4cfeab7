import { existsSync, readFileSync } from "node:fs";
import { chmod, mkdir, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { badInput } from "../../../lib/errors.js";
import { runTool } from "../../../lib/programs.js";
import { waitFor } from "../../../lib/waiting.js";
import { SYSTEM_PATH } from "../requirements.js";
import { baseSystem } from "./base-system.js";
import { below, describeHierarchies, endCgroup, makeCgroup, processesIn } from "./cgroups.js";
import { type HostKind, isVm } from "./kinds.js";
import { ensureLogin, readPublicKey } from "./lab-folder.js";
import { removeFolder } from "./mounts.js";
import { type Daemon, labScript, passThrough, startDaemon } from "./processes.js";
import { firstHosts, GATEWAY, type LabHost, MAX_HOSTS, macOf, PREFIX_LENGTH } from "./switch.js";
import { ensureVmDisk, powerVmCommand, renderFirstBoot, vmParts } from "./vm.js";
import { EXEC_SOCKET, execInVm } from "./vm-exec.js";

/** A lab whose switch runs. */
export interface RunningLab {
  folder: string;
  cgroup: string[];
  switchEntry: string;
}

const DROPPED_CAPABILITIES = "-sys_boot,-sys_time,-sys_module,-sys_rawio";
const HOST_PATH: string = `/usr/local/sbin:/usr/local/bin:${SYSTEM_PATH}`;

const folderOf = (lab: RunningLab, host: LabHost): string => join(lab.folder, "hosts", host.name);

function succeedsInSwitch(lab: RunningLab, argv: string[]): Promise<boolean> {
  return runTool("nsenter", [lab.switchEntry, ...argv], { env: { PATH: SYSTEM_PATH } }).then(
    () => true,
    () => false,
  );
}

function answersSsh(lab: RunningLab, { address }: LabHost, kind: HostKind): Promise<boolean> {
  const readBanner = 'read -r banner <"/dev/tcp/$0/22" && [[ $banner == SSH-* ]]';
  return succeedsInSwitch(lab, ["timeout", isVm(kind) ? "10" : "0.5", "bash", "-c", readBanner, address]);
}

/**
 * Returns a process of a running VM, or the init of any other running host. An init counts only once it is systemd,
 * because until then it still sees the machine's files.
 */
function mainProcessOf(lab: RunningLab, host: LabHost, kind: HostKind): number | undefined {
  const processes = processesIn(below(lab.cgroup, `${host.name}/machine`));
  if (isVm(kind)) return processes[0];
  const depthOf = (status: string): number => /^NSpid:(.*)$/m.exec(status)?.[1]?.split("\t").length ?? 0;
  const hostDepth = depthOf(readFileSync("/proc/self/status", "utf8")) + 1;
  return processes.find((pid) => {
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

/** Cuts the host's power. Its link goes down first, so that no peer is told of the connections that end. */
export async function stopHost(lab: RunningLab, host: LabHost): Promise<void> {
  await succeedsInSwitch(lab, ["ip", "link", "set", host.name, "down"]);
  await endCgroup(below(lab.cgroup, host.name));
  // The kernel removes a dead namespace's links only some time later. The command fails if the link is gone.
  await succeedsInSwitch(lab, ["ip", "link", "delete", host.name]);
}

/** Deletes the host's disk, so that it next boots as a new machine. */
export async function wipeHost(lab: RunningLab, host: LabHost): Promise<void> {
  await stopHost(lab, host);
  if (existsSync(folderOf(lab, host))) await removeFolder(folderOf(lab, host), "installed");
}

/** Returns the variables of the scripts that boot and set up a host. */
async function settingsOf(lab: RunningLab, host: LabHost): Promise<Record<string, string>> {
  const neighbours = firstHosts(MAX_HOSTS).filter(({ name }) => name !== host.name);
  return {
    LAB_NAME: host.name,
    LAB_ADDRESS: host.address,
    LAB_PREFIX: String(PREFIX_LENGTH),
    LAB_MAC: macOf(host),
    LAB_GATEWAY: GATEWAY,
    LAB_NEIGHBOURS: neighbours.map((each) => `${each.address} ${macOf(each)}`).join("\n"),
    LAB_PASSWORD: (await ensureLogin(lab.folder)).passwd,
    LAB_PUBLIC_KEY: await readPublicKey(lab.folder),
    LAB_DROPPED_CAPABILITIES: DROPPED_CAPABILITIES,
  };
}

type Boot = Pick<Daemon, "env" | "timeoutMs"> & { command: string[] };

async function prepareNamespaces(lab: RunningLab, host: LabHost, kind: HostKind): Promise<Boot> {
  await ensureDisk(folderOf(lab, host), kind);
  const env = {
    ...(await settingsOf(lab, host)),
    LAB_HIERARCHIES: describeHierarchies(),
    LAB_SET_UP: kind.setUp.join(" "),
    LAB_MOUNTS: Object.entries(kind.mounts ?? {})
      .map((mount) => mount.join(" "))
      .join("\n"),
  };
  return { command: ["bash", labScript("power-host.sh"), ...below(lab.cgroup, host.name)], env, timeoutMs: 90_000 };
}

async function prepareVm(lab: RunningLab, host: LabHost, kind: HostKind): Promise<Boot> {
  const [parts, env] = [await vmParts(kind.base, () => undefined), await settingsOf(lab, host)];
  await ensureVmDisk(folderOf(lab, host), parts, renderFirstBoot(env, kind.setUp));
  return { command: powerVmCommand(parts, host, below(lab.cgroup, `${host.name}/machine`)), env, timeoutMs: 900_000 };
}

/** Makes the host if it is new, boots it unless it runs, and returns when it answers on port 22. */
export async function ensureHostRunning(lab: RunningLab, host: LabHost, kind: HostKind): Promise<void> {
  if (mainProcessOf(lab, host, kind) !== undefined) {
    // The host may still be booting. Silence is no failure, since its sshd may have been stopped on purpose.
    await waitFor(() => answersSsh(lab, host, kind), { timeoutMs: isVm(kind) ? 180_000 : 10_000 });
    return;
  }
  await stopHost(lab, host);
  const { command, ...boot } = await (isVm(kind) ? prepareVm : prepareNamespaces)(lab, host, kind);
  const cgroup = below(lab.cgroup, host.name);
  makeCgroup(cgroup, "branch");
  for (const part of ["power", "machine"]) makeCgroup(below(cgroup, part), "leaf");
  await startDaemon({
    ...boot,
    title: host.name,
    argv: ["nsenter", lab.switchEntry, ...command],
    folder: folderOf(lab, host),
    isReady: () => answersSsh(lab, host, kind),
  });
}

/** Runs a command as root inside the host, with this process's standard streams, and returns its exit code. */
export function execInHost(lab: RunningLab, host: LabHost, kind: HostKind, argv: readonly string[]): Promise<number> {
  const pid = mainProcessOf(lab, host, kind);
  if (pid === undefined) {
    const next = `run \`slipway lab start ${host.name}\``;
    throw badInput({ code: "LAB_HOST_OFF", message: `${host.name} is off`, next });
  }
  const withEnv = ["HOME=/root", `TERM=${process.env.TERM || "dumb"}`, `PATH=${HOST_PATH}`, ...argv];
  // The path through /proc is short. A socket's path has at most 107 bytes, which the host's folder may exceed.
  if (isVm(kind)) return execInVm(`/proc/${pid}/cwd/${EXEC_SOCKET}`, withEnv, process);
  const cgroup = below(lab.cgroup, `${host.name}/machine`);
  const enter = ["bash", labScript("enter-host.sh"), String(pid), DROPPED_CAPABILITIES, ...cgroup];
  return passThrough([...enter, "--", ...withEnv], { PATH: SYSTEM_PATH });
}
