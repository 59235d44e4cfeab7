import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import pLimit from "p-limit";
import { badInput, refused } from "../../lib/errors.js";
import { withFileLock } from "../../lib/programs.js";
import { baseSystem } from "./hosts/base-system.js";
import { capCgroup, endCgroup, makeCgroup, placeCgroup } from "./hosts/cgroups.js";
import { ensureHostRunning, execInHost, type RunningLab, stopHost, wipeHost } from "./hosts/host.js";
import { DEFAULT_KIND, isVm, kindNamed } from "./hosts/kinds.js";
import {
  cgroupName,
  ensureLogin,
  isForeign,
  type LabLogin,
  labFolder,
  RECORD_FILE,
  readRecord,
  writeRecord,
} from "./hosts/lab-folder.js";
import { removeFolder } from "./hosts/mounts.js";
import { passThrough, systemTool } from "./hosts/processes.js";
import { firstHosts, type LabHost, MAX_HOSTS, startSwitch, switchEntry } from "./hosts/switch.js";
import { vmParts } from "./hosts/vm.js";
import type { Report } from "./report.js";
import { requireHostSupport } from "./requirements.js";

type HostOfKind = LabHost & { kind: string };

export interface Lab {
  hosts: HostOfKind[];
  ssh: LabLogin;
}

const BOOTS_AT_ONCE = 4;

const exclusively = <T>(folder: string, work: () => Promise<T>): Promise<T> => withFileLock(`${folder}.lock`, work);

function runningLab(folder: string): RunningLab {
  requireHostSupport();
  const cgroup = readRecord(folder)?.cgroup ?? [];
  const entry = switchEntry(cgroup);
  if (entry) return { folder, cgroup, switchEntry: entry };
  throw badInput({ code: "LAB_NOT_UP", message: "the lab is not up", next: "run `slipway lab up --hosts N`" });
}

function hostsOf(folder: string): HostOfKind[] {
  const kinds = readRecord(folder)?.kinds ?? [];
  return firstHosts(kinds.length).map((host, index) => ({ ...host, kind: kinds[index] ?? DEFAULT_KIND }));
}

function hostNamed(folder: string, name: string): HostOfKind {
  const hosts = hostsOf(folder);
  const host = hosts.find((each) => each.name === name);
  if (host) return host;
  const next = `name one of ${hosts.map((each) => each.name).join(", ")}`;
  throw badInput({ code: "NO_SUCH_LAB_HOST", message: `the lab has no host ${JSON.stringify(name)}`, next });
}

function requireCommand(argv: readonly string[]): void {
  if (argv.length === 0) throw badInput({ code: "NO_COMMAND", message: "no command was given after --" });
}

/** Ends the recorded cgroup and the one that a new lab would get, in case a running lab's record was deleted. */
function endProcesses(folder: string): Promise<void> {
  return endCgroup([...new Set([...(readRecord(folder)?.cgroup ?? []), ...placeCgroup(cgroupName(folder))])]);
}

async function ensureSwitch(folder: string, kinds: string[]): Promise<void> {
  const recorded = readRecord(folder)?.cgroup ?? [];
  if (switchEntry(recorded)) return writeRecord(folder, { cgroup: recorded, kinds });
  // Hosts that outlived their switch can never be reached again.
  await endProcesses(folder);
  const cgroup = placeCgroup(cgroupName(folder));
  writeRecord(folder, { cgroup, kinds });
  makeCgroup(cgroup, "branch");
  capCgroup(cgroup);
  await startSwitch(folder, cgroup);
}

/**
 * Makes sure that host1 to host`count` run, and lists all the hosts that the lab has. New hosts are of `kind`.
 * Existing hosts keep their own kind, and none is removed.
 */
export async function labUp(home: string, count: number, report: Report, kind: string = DEFAULT_KIND): Promise<Lab> {
  if (!Number.isInteger(count) || count < 1 || count > MAX_HOSTS) {
    throw badInput({ code: "BAD_HOST_COUNT", message: `a lab has from 1 to ${MAX_HOSTS} hosts, not ${count}` });
  }
  const wanted = kindNamed(kind);
  requireHostSupport();
  await (isVm(wanted) ? vmParts : baseSystem)(wanted.base, report);
  await mkdir(home, { recursive: true, mode: 0o700 });
  const folder = labFolder(home);
  return exclusively(folder, async () => {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    if (isForeign(folder)) {
      const next = "move it, or choose another SLIPWAY_HOME";
      throw refused({ code: "NOT_A_LAB", message: `${folder} holds files that the lab did not make`, next });
    }
    const kinds = readRecord(folder)?.kinds ?? [];
    while (kinds.length < count) kinds.push(kind);
    await ensureSwitch(folder, kinds);
    const hosts = hostsOf(folder);
    const ssh = await ensureLogin(folder);
    const lab = runningLab(folder);
    const limit = pLimit(BOOTS_AT_ONCE);
    const boot = async (host: HostOfKind): Promise<void> => {
      await ensureHostRunning(lab, host, kindNamed(host.kind));
      report(`${host.name} is up at ${host.address}`);
    };
    // Every boot ends before the lock does, also when one fails.
    const boots = await Promise.allSettled(hosts.slice(0, count).map((host) => limit(boot, host)));
    for (const outcome of boots) if (outcome.status === "rejected") throw outcome.reason;
    return { hosts, ssh };
  });
}

/** Ends the lab and deletes its hosts, from whatever state a crash left. */
export async function labDown(home: string): Promise<void> {
  const folder = labFolder(home);
  if (!existsSync(folder)) return process.platform === "linux" ? endProcesses(folder) : undefined;
  requireHostSupport();
  await exclusively(folder, async () => {
    await endProcesses(folder);
    if (existsSync(folder) && !isForeign(folder)) await removeFolder(folder, RECORD_FILE);
  });
}

export async function labStop(home: string, name: string): Promise<void> {
  const lab = runningLab(labFolder(home));
  await exclusively(lab.folder, () => stopHost(runningLab(lab.folder), hostNamed(lab.folder, name)));
}

export async function labStart(home: string, name: string): Promise<void> {
  const { folder } = runningLab(labFolder(home));
  const host = hostNamed(folder, name);
  await exclusively(folder, () => ensureHostRunning(runningLab(folder), host, kindNamed(host.kind)));
}

/** Puts a bare machine, with a new SSH host key, at the host's address. */
export async function labWipe(home: string, name: string): Promise<void> {
  const { folder } = runningLab(labFolder(home));
  await exclusively(folder, () => wipeHost(runningLab(folder), hostNamed(folder, name)));
  await labStart(home, name);
}

/** Runs a command of this machine in the switch's network namespace, and changes nothing else about it. */
export async function labRun(home: string, argv: readonly string[]): Promise<number> {
  requireCommand(argv);
  return passThrough([systemTool("nsenter"), runningLab(labFolder(home)).switchEntry, "--", ...argv], process.env);
}

/** Runs a command as root inside a host, without SSH. */
export async function labExec(home: string, name: string, argv: readonly string[]): Promise<number> {
  requireCommand(argv);
  const lab = runningLab(labFolder(home));
  const host = hostNamed(lab.folder, name);
  return execInHost(lab, host, kindNamed(host.kind), argv);
}
