import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { readFile, rename, rm, writeFile } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { sha256 } from "../../../lib/digest.js";
import { failed } from "../../../lib/errors.js";
import { runTool } from "../../../lib/programs.js";

/** Lets a later command find the lab again. It is written before the cgroup and hosts that it names are made. */
export interface LabRecord {
  /** The lab's cgroup, as one folder in each hierarchy. */
  cgroup: string[];
  /** The kind of each host, from host1 upwards. */
  kinds: string[];
}

export const RECORD_FILE = "lab.json";

export function labFolder(home: string): string {
  return join(existsSync(home) ? realpathSync(home) : resolve(home), "lab");
}

export function cgroupName(folder: string): string {
  return `slipway-lab-${sha256(folder).slice(0, 12)}`;
}

/** The record is the first file in a lab's folder and the last to go, so a folder without one is someone else's. */
export function isForeign(folder: string): boolean {
  const names = readdirSync(folder).filter((name) => name !== `${RECORD_FILE}.new`);
  return names.length > 0 && !names.includes(RECORD_FILE);
}

function parseRecord(file: string): { cgroup: string[]; kinds?: string[]; hostCount?: number } {
  const text = readFileSync(file, "utf8");
  try {
    const stored = JSON.parse(text);
    if (Array.isArray(stored?.cgroup)) return stored;
  } catch {
    // Text that is not JSON gets the same error.
  }
  const next = 'replace its content with {"cgroup": []}, and run `slipway lab down`';
  throw failed({ code: "HOME_DAMAGED", file, message: "the lab's record is damaged", next });
}

export function readRecord(folder: string): LabRecord | undefined {
  const file = join(folder, RECORD_FILE);
  if (!existsSync(file)) return undefined;
  const stored = parseRecord(file);
  // A lab from before there were kinds has only a count, and all its hosts are Debian 12.
  const { cgroup, kinds = Array<string>(stored.hostCount ?? 0).fill("debian12") } = stored;
  // A copied home must not end the processes of the lab that it was copied from.
  return { cgroup: cgroup.filter((path) => basename(path) === cgroupName(folder)), kinds };
}

export function writeRecord(folder: string, record: LabRecord): void {
  writeFileSync(join(folder, `${RECORD_FILE}.new`), JSON.stringify(record), { flush: true });
  renameSync(join(folder, `${RECORD_FILE}.new`), join(folder, RECORD_FILE));
}

export interface LabLogin {
  user: string;
  passwd: string;
  /** The path of a private key. */
  pk: string;
}

const keyFile = (folder: string): string => join(folder, "id_ed25519");

export async function readPublicKey(folder: string): Promise<string> {
  return (await readFile(`${keyFile(folder)}.pub`, "utf8")).trim();
}

/** All hosts of a lab share one password and one key. */
export async function ensureLogin(folder: string): Promise<LabLogin> {
  const [pk, passwordFile] = [keyFile(folder), join(folder, "password")];
  // The password is written last, so the key is complete if the password exists.
  if (!existsSync(passwordFile)) {
    await rm(pk, { force: true });
    await runTool("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "slipway-lab", "-f", pk]);
    await writeFile(`${passwordFile}.new`, `lab-${randomBytes(12).toString("hex")}`, { mode: 0o600 });
    await rename(`${passwordFile}.new`, passwordFile);
  }
  return { user: "root", passwd: await readFile(passwordFile, "utf8"), pk };
}
