import { readdirSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { basesBeside, loadClusterfile, readClusterfileBytes } from "../../lib/client/local-inputs.js";
import type { BaseFile, Clusterfile, Problem } from "../../lib/contracts/types.js";
import { badInput, problem, summarise } from "../../lib/errors.js";
import { isPresent, unreadable } from "../../lib/files.js";
import { show, suggest } from "../../lib/messages.js";
import { parseAsSent } from "../arguments/local-files.js";

/** One cluster of a fleet. Without a Clusterfile, its record describes it. */
export interface Member {
  name: string;
  clusterfile?: Clusterfile;
}

export interface MemberFlags {
  cluster?: string;
  skip?: string[];
}

/** A path that cannot be examined counts as a file, so that reading it reports why. */
export function isFolder(path: string): boolean {
  try {
    return path !== "-" && statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** Problems of a shared base file are found once for each cluster, and are worth reading once. */
export const withoutRepeats = (problems: Problem[]): Problem[] => [
  ...new Map(problems.map((each) => [summarise(each), each])).values(),
];

function candidatesIn(folder: string): string[] {
  try {
    // Hidden names include git's own folder and editors' lock files.
    const names = readdirSync(folder).filter((name) => !name.startsWith("."));
    return names.sort().flatMap((name) => {
      const path = join(folder, name);
      if (isFolder(path)) return [join(path, "Clusterfile")].filter(isPresent);
      return /^Clusterfile$|\.ya?ml$/i.test(name) ? path : [];
    });
  } catch (error) {
    throw unreadable(folder, error);
  }
}

async function basesOf(file: string): Promise<string[]> {
  const { parseClusterfile } = await import("../../lib/clusterfile/parse-clusterfile.js");
  const found: BaseFile[] = [];
  parseClusterfile(file, await readClusterfileBytes(file), undefined, undefined, basesBeside(file, found));
  return found.map(({ path }) => resolve(dirname(file), path));
}

/**
 * Returns a folder's Clusterfiles. Only a file that another extends is left out: skipping whatever does not look like a
 * cluster would let a typing mistake drop a cluster from the fleet unnoticed.
 */
export async function clusterfilesIn(folder: string): Promise<string[]> {
  const bases = new Map<string, string[]>();
  for (const file of candidatesIn(folder)) bases.set(file, await basesOf(file));
  const extended = new Set([...bases.values()].flat());
  // Files that extend each other in a circle are all extended, and must stay to have that reported.
  const used = new Set([...bases].flatMap(([file, own]) => (extended.has(resolve(file)) ? [] : own)));
  const files = [...bases.keys()].filter((file) => !used.has(resolve(file)));
  if (files.length > 0) return files;
  const next = "name each cluster's file NAME.yaml or NAME/Clusterfile, directly in the folder";
  throw badInput({ code: "NO_CLUSTERS", file: folder, message: "the folder has no Clusterfile", next });
}

/** Returns a problem for each file that describes the same cluster as an earlier one. */
export function duplicatesAmong(clusters: { name: string; file: string }[]): Problem[] {
  return clusters.flatMap(({ name, file }) => {
    const first = clusters.find((other) => other.name === name);
    if (first?.file === file) return [];
    const message = `this file and ${first?.file} both describe the cluster ${name}`;
    return problem({ code: "DUPLICATE_CLUSTER", file, message, next: "give each cluster its own metadata.name" });
  });
}

/** Reads every cluster of a folder, in order of name. A file's other problems are left to its plan. */
export async function readFolder(folder: string): Promise<Required<Member>[]> {
  const members: Required<Member>[] = [];
  const problems: Problem[] = [];
  for (const file of await clusterfilesIn(folder)) {
    const clusterfile = await loadClusterfile(file);
    const parsed = await parseAsSent(clusterfile);
    if (parsed.spec?.name) members.push({ name: parsed.spec.name, clusterfile });
    else problems.push(...parsed.problems);
  }
  problems.push(...duplicatesAmong(members.map(({ name, clusterfile }) => ({ name, file: clusterfile.name }))));
  if (problems.length > 0) throw badInput(...withoutRepeats(problems));
  return members.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** A mistyped name must not let the cluster that was meant go into an ordinary wave. */
export function requireMembers(members: Member[], flag: string, wanted: string[]): void {
  const names = members.map(({ name }) => name);
  const unknown = wanted.find((name) => !names.includes(name));
  if (unknown === undefined) return;
  const message = `${flag} names ${show(unknown)}, which is not among these clusters`;
  throw badInput({ code: "NOT_IN_FLEET", message, next: suggest(unknown, names) });
}

export function selectMembers<Each extends Member>(members: Each[], { cluster, skip = [] }: MemberFlags): Each[] {
  requireMembers(members, "--cluster", cluster ? [cluster] : []);
  requireMembers(members, "--skip", skip);
  const selected = members.filter(({ name }) => !skip.includes(name) && (!cluster || name === cluster));
  if (selected.length > 0) return selected;
  const next = skip.length > 0 ? "skip fewer clusters" : "give a folder of Clusterfiles with -f";
  throw badInput({ code: "NO_CLUSTERS", message: "there is no cluster to work on", next });
}
