import { parse } from "yaml";
import { encryptionFileIn } from "../cluster/encryption-at-rest.js";
import type { ControlPlaneBackup, MasterFiles, Problem, Recipe } from "../contracts/types.js";
import { digestOf } from "../digest.js";
import { problem } from "../errors.js";
import { scriptSource } from "../hosts/render-script.js";

/** These shell functions map a static pod's paths to the host's. They must come before the scripts below. */
export const POD_VOLUMES_SCRIPT = "lib/backup/pod-volumes.sh";
export const SHARED_FILES_SCRIPT = "lib/backup/shared-files.sh";
export const MASTER_FILES_SCRIPT = "lib/backup/master-files.sh";

/**
 * Returns the files that a restore gives a master: its own, if the backup knows its address. New machines take the
 * places of the lost masters in turn, and any further ones get the files of the master that took the backup.
 */
export function filesForMaster(saved: MasterFiles[], masters: string[], address: string): MasterFiles | undefined {
  const lost = saved.filter((each) => !masters.includes(each.address));
  const newcomers = masters.filter((master) => !saved.some((each) => each.address === master)).sort();
  return saved.find((each) => each.address === address) ?? lost[newcomers.indexOf(address)] ?? saved[0];
}

/** The path is empty for a cluster without encryption at rest. An earlier release may have left the text out. */
export function encryptionFileOf(backup: ControlPlaneBackup | undefined): { path: string; text: string | undefined } {
  const path = encryptionFileIn(parse(backup?.clusterConfiguration ?? "") ?? {});
  // A timer's snapshot from the middle of the rollout that turns encryption on has it only among the master's own files.
  const own = backup?.masterFiles?.[0]?.files.find((file) => file.path === path);
  return { path, text: backup?.files[path] ?? (own?.text || undefined) };
}

export function pathsIn({ files, masterFiles }: ControlPlaneBackup): string[] {
  const own = masterFiles.flatMap((master) => master.files.map(({ path }) => path));
  return [...new Set([...Object.keys(files), ...own])].sort();
}

export function pathsLeftOut({ masterFiles }: ControlPlaneBackup): string[] {
  return [...new Set(masterFiles.flatMap(({ leftOut }) => leftOut))].sort();
}

export const RUN_AGE_SCRIPT = "lib/backup/run-age.sh";

export const SNAPSHOT_SCRIPTS: string[] = [
  POD_VOLUMES_SCRIPT,
  SHARED_FILES_SCRIPT,
  MASTER_FILES_SCRIPT,
  RUN_AGE_SCRIPT,
  "lib/hosts/scripts/save-snapshot.sh",
  "lib/backup/take-snapshot.sh",
];

/** Masters store this digest, which is empty without a timer. It covers the scripts, so that `apply` updates them. */
export function snapshotTimerDigest({ snapshots }: Recipe): string {
  if (!snapshots) return "";
  const { everySeconds, keep, folder, recipients } = snapshots;
  return digestOf([everySeconds, keep, folder, recipients, SNAPSHOT_SCRIPTS.map(scriptSource)]).slice(0, 16);
}

export function leftOutWarnings(paths: string[]): Problem[] {
  if (paths.length === 0) return [];
  const message = `programs, large files and folders with many files are not in the backup: ${paths.join(", ")}`;
  const next = "if a static pod needs them, keep a copy, or have a hook put them on new masters";
  return [problem({ code: "FILES_LEFT_OUT", message, next })];
}
