import { existsSync, readFileSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { sha256 } from "../../../lib/digest/digest-of.js";

/** What a later command needs to find the lab again, written before the things it names are made. */
export interface LabRecord {
  /** The lab's cgroup, as one folder in each hierarchy. */
  cgroup: string[];
  hostCount: number;
}

export function labFolder(home: string): string {
  return join(existsSync(home) ? realpathSync(home) : resolve(home), "lab");
}

export function cgroupName(folder: string): string {
  return `slipway-lab-${sha256(folder).slice(0, 12)}`;
}

export function readRecord(folder: string): LabRecord | undefined {
  const file = join(folder, "lab.json");
  if (!existsSync(file)) return undefined;
  const { cgroup, hostCount } = JSON.parse(readFileSync(file, "utf8")) as LabRecord;
  // A copied home must not end the processes of the lab that it was copied from.
  return { cgroup: cgroup.filter((path) => basename(path) === cgroupName(folder)), hostCount };
}

export function writeRecord(folder: string, record: LabRecord): void {
  writeFileSync(join(folder, "lab.json.new"), JSON.stringify(record), { flush: true });
  renameSync(join(folder, "lab.json.new"), join(folder, "lab.json"));
}
