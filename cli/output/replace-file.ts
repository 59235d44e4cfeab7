import { randomBytes } from "node:crypto";
import { createWriteStream, existsSync, rmSync } from "node:fs";
import { access, constants, open, rename, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { badInput, failed, messageOf, SlipwayError } from "../../lib/errors.js";

export async function checkDestination(file: string): Promise<void> {
  const refuse = (message: string): SlipwayError =>
    badInput({ code: "FILE_UNWRITABLE", file, message, next: "name a file in a folder that you may write to" });
  if (file === "-") throw refuse("this cannot be written to standard output");
  if (file.endsWith("/") || (await stat(file).catch(() => undefined))?.isFile() === false)
    throw refuse("this is not a regular file");
  // With the trailing slash, the check fails unless the path is a folder.
  await access(`${dirname(file)}/`, constants.W_OK).catch(() => {
    throw refuse("its folder is missing or read-only");
  });
}

/**
 * Writes a file atomically and returns its size. An existing file is replaced only by a complete one that `check`
 * accepts.
 */
export async function replaceFile(
  file: string,
  content: AsyncIterable<Uint8Array> | Uint8Array[],
  { mode, check }: { mode: number; check?: (partial: string) => Promise<void> },
): Promise<number> {
  const partial = `${file}.partial-${randomBytes(4).toString("hex")}`;
  // The partial file is removed when the process exits, which includes Ctrl-C.
  const remove = (): void => {
    if (existsSync(partial)) rmSync(partial, { force: true });
  };
  process.once("exit", remove);
  try {
    await pipeline(content, createWriteStream(partial, { flags: "wx", mode, flush: true }));
    await check?.(partial);
    await rename(partial, file);
    process.off("exit", remove);
    const folder = await open(dirname(file));
    await folder.sync().finally(() => folder.close());
    return (await stat(file)).size;
  } catch (error) {
    if (error instanceof SlipwayError) throw error;
    const next = "check the disk, then run the command again";
    throw failed({ code: "FILE_UNWRITABLE", file, message: messageOf(error), next });
  }
}
