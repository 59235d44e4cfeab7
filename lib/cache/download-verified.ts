import { writeFile } from "node:fs/promises";
import { sha256 } from "../digest/digest-of.js";
import { failed, messageOf } from "../errors/slipway-error.js";

const TIMEOUT_MS = 5 * 60_000;

/** For files small enough to hold in memory. Nothing is written unless the checksum matches. */
export async function downloadVerified(source: { url: string; sha256: string }, file: string): Promise<void> {
  let content: Uint8Array;
  try {
    const response = await fetch(source.url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(`HTTP status ${response.status}`);
    content = new Uint8Array(await response.arrayBuffer());
  } catch (error) {
    const cause = error instanceof Error && error.cause ? error.cause : error;
    throw failed({ code: "DOWNLOAD_FAILED", message: `cannot download ${source.url}: ${messageOf(cause)}` });
  }
  const actual = sha256(content);
  if (actual !== source.sha256) {
    throw failed({ code: "CHECKSUM_MISMATCH", message: `${source.url} has SHA-256 ${actual}, not ${source.sha256}` });
  }
  await writeFile(file, content);
}
