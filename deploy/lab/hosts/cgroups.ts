import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { badInput, codeOf, failed } from "../../../lib/errors.js";
import { waitFor } from "../../../lib/waiting.js";
import { type Mount, readMounts } from "./mounts.js";

const TOP = "/sys/fs/cgroup";
const END_TIMEOUT_MS = 60_000;
// Hosts may not use block devices or the watchdog, nor write to the kernel's log. runc needs mknod, so that stays allowed.
const DENIED_DEVICES: string[] = ["b *:* rw", "c 10:130 rw", "c 1:11 w"];

const read = (folder: string, file: string): string => readFileSync(join(folder, file), "utf8").trim();
const has = (folder: string, file: string): boolean => existsSync(join(folder, file));

function hierarchies(): Mount[] {
  return readMounts().filter(({ type, target }) => /^cgroup2?$/.test(type) && target.startsWith(TOP));
}

/** Returns lines of `<type> <options> <folder>`, from which a host mounts the machine's hierarchies afresh. */
export function describeHierarchies(): string {
  const describe = ({ type, options, target }: Mount): string => {
    const kept = type === "cgroup2" ? ["rw"] : options.filter((option) => !option.startsWith("release_agent="));
    return `${type} ${kept.join(",")} ${target}`;
  };
  return hierarchies().map(describe).join("\n");
}

function ownCgroup({ type, options, root, target }: Mount): string {
  for (const line of read("/proc/self", "cgroup").split("\n")) {
    const [, controllers = "", path = ""] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    const matches = type === "cgroup2" ? controllers === "" : options.includes(controllers.split(",")[0] ?? "");
    if (matches) return join(target, relative(root, path));
  }
  return target;
}

/** cgroup v2 hands no controller down from a cgroup that holds processes, so the lab goes in the nearest that does. */
function nearestDelegating(own: string): string {
  const ancestors = [own];
  for (let folder = own; folder !== TOP; folder = dirname(folder)) ancestors.push(dirname(folder));
  const offering = (wanted: string[]): string | undefined =>
    ancestors.find((folder) =>
      wanted.every((name) => read(folder, "cgroup.subtree_control").split(" ").includes(name)),
    );
  return offering(["memory", "pids", "cpu", "cpuset"]) ?? offering(["memory", "pids"]) ?? own;
}

/** Returns where a cgroup of this name belongs: one folder in each hierarchy, below the caller's own. */
export function placeCgroup(name: string): string[] {
  const parentIn = (mount: Mount): string =>
    mount.target === TOP ? nearestDelegating(ownCgroup(mount)) : ownCgroup(mount);
  return hierarchies().map((mount) => join(parentIn(mount), name));
}

export const below = (cgroup: string[], name: string): string[] => cgroup.map((folder) => join(folder, name));

/** A `branch` will hold only other cgroups, and hands its controllers down to them. */
export function makeCgroup(cgroup: string[], kind: "branch" | "leaf"): void {
  for (const folder of cgroup) {
    if (!existsSync(folder)) mkdirSync(folder);
    if (has(folder, "cgroup.controllers")) {
      const controllers = kind === "branch" ? read(folder, "cgroup.controllers").split(" ").filter(Boolean) : [];
      for (const name of controllers) writeFileSync(join(folder, "cgroup.subtree_control"), `+${name}`);
    } else if (has(folder, "cpuset.cpus")) {
      // A new v1 cpuset is empty, and takes no process.
      for (const file of ["cpuset.cpus", "cpuset.mems"]) writeFileSync(join(folder, file), read(dirname(folder), file));
    }
  }
}

function limitFromEnv(name: string, fallback: number): number {
  const value = Number(process.env[name] || fallback);
  if (Number.isSafeInteger(value) && value > 0) return value;
  throw badInput({ code: "BAD_LAB_LIMIT", message: `${name} must be a whole number above 0` });
}

export function capCgroup(cgroup: string[]): void {
  const set = (files: string[], value: number | string): boolean => {
    const paths = files.flatMap((file) => below(cgroup, file)).filter((path) => existsSync(path));
    for (const path of paths) writeFileSync(path, String(value));
    return paths.length > 0;
  };
  const memoryBytes = limitFromEnv("SLIPWAY_LAB_MEMORY_MIB", 12 * 1024) * 2 ** 20;
  const tasks = limitFromEnv("SLIPWAY_LAB_TASKS", 12_000);
  if (!set(["memory.max", "memory.limit_in_bytes"], memoryBytes) || !set(["pids.max"], tasks)) {
    const message = "the lab does not start without limits on its memory and tasks, and cannot set them";
    throw failed({ code: "LAB_NO_CGROUPS", message, next: "enable the memory and pids cgroup controllers" });
  }
  for (const rule of DENIED_DEVICES) set(["devices.deny"], rule);
}

/** Lists the folder and all below it, deepest first. Cgroups may come and go during the walk. */
function treeOf(folder: string): string[] {
  const entries = unlessGone(() => readdirSync(folder, { withFileTypes: true }));
  if (!entries) return [];
  const children = entries.filter((entry) => entry.isDirectory());
  return [...children.flatMap((child) => treeOf(join(folder, child.name))), folder];
}

function unlessGone<T>(act: () => T): T | undefined {
  try {
    return act();
  } catch (error) {
    if (["ENOENT", "ENODEV", "ESRCH"].includes(String(codeOf(error)))) return undefined;
    throw error;
  }
}

export function processesIn(cgroup: string[]): number[] {
  const listed = cgroup
    .flatMap(treeOf)
    .flatMap((folder) => unlessGone(() => read(folder, "cgroup.procs"))?.split("\n"));
  // A process outside our own process namespace is listed as 0, which as a target would mean our process group.
  return [...new Set(listed.map(Number).filter((pid) => pid > 0))];
}

/** Kills every process in the cgroup, and no other, then removes it. */
export async function endCgroup(cgroup: string[]): Promise<void> {
  const attempt = async (): Promise<boolean> => {
    for (const pid of processesIn(cgroup)) unlessGone(() => process.kill(pid, "SIGKILL"));
    // With cgroup v1, a frozen process ends only once it is thawed.
    for (const folder of cgroup.filter((each) => has(each, "freezer.state")).flatMap(treeOf))
      unlessGone(() => writeFileSync(join(folder, "freezer.state"), "THAWED", { flag: "r+" }));
    try {
      for (const folder of cgroup.flatMap(treeOf)) unlessGone(() => rmdirSync(folder));
      return true;
    } catch (error) {
      if (codeOf(error) === "EBUSY") return false;
      throw error;
    }
  };
  if (await waitFor(attempt, { timeoutMs: END_TIMEOUT_MS })) return;
  const message = `the lab's processes ${processesIn(cgroup).join(", ")} did not end`;
  throw failed({ code: "LAB_PROCESSES_LEFT", message, next: "run `slipway lab down` again" });
}
