import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { runTool } from "../../../lib/programs.js";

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
