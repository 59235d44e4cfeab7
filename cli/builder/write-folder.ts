import { chmod, constants, copyFile, mkdir, mkdtemp, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { BlobStore } from "../../lib/oci/blob-store.js";
import type { Entries } from "../../lib/tar/write-tar.js";

/** Writes the entries to a new folder among the scratch files. Links come last, so that nothing is written through one. */
export async function writeFolder(entries: Entries, scratch: BlobStore): Promise<string> {
  const top = await mkdtemp(join(scratch.folder, "folder-"));
  for (const [path, entry] of Object.entries(entries)) {
    const target = join(top, path);
    await mkdir("folder" in entry ? target : dirname(target), { recursive: true });
    if ("file" in entry) await copyFile(entry.file, target, constants.COPYFILE_FICLONE);
    if ("text" in entry) await writeFile(target, entry.text);
    if ("file" in entry || "text" in entry) await chmod(target, entry.mode ?? 0o644);
  }
  for (const [path, entry] of Object.entries(entries)) if ("link" in entry) await symlink(entry.link, join(top, path));
  return top;
}
