import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isPresent } from "../../lib/files.js";

// This reads the file store of nats-server 2.9 and later. A stream's folder has its settings in meta.inf, their checksum
// in meta.sum, its messages in msgs/N.blk, and from 2.10 on a summary in msgs/index.db, written when the server stops.

/** A record is its length, a sequence number, a time, the subject's length, the content and a checksum. */
const SHORTEST_RECORD: number = 4 + 8 + 8 + 2 + 8;
const LENGTH_MASK = 0x7fffffff;
/** The two highest bits of a sequence number mark erased messages and tombstones. */
const SEQUENCE_MASK: bigint = (1n << 62n) - 1n;
const INDEX_MAGIC = 11;

export interface DamagedFile {
  file: string;
  /** What is wrong with the file, worded as the end of a sentence. */
  fault: string;
}

export const streamFolder = (natsFolder: string, stream: string): string =>
  join(natsFolder, "store", "jetstream", "$G", "streams", stream);

function blockFiles(folder: string): string[] {
  const messages = join(folder, "msgs");
  const names = (isPresent(messages) ? readdirSync(messages) : []).filter((name) => /^\d+\.blk$/.test(name));
  return names.sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10)).map((name) => join(messages, name));
}

/** Lists a stream's files. The index counts too: nats-server can rebuild it, but purged messages then come back. */
export function filesOfStream(folder: string): string[] {
  if (!isPresent(folder)) return [];
  const index = [join(folder, "msgs", "index.db")].filter(isPresent);
  return [join(folder, "meta.inf"), join(folder, "meta.sum"), ...index, ...blockFiles(folder)];
}

export function readBlock(block: Buffer): { isIntact: boolean; lastSequence: bigint } {
  let [offset, lastSequence] = [0, 0n];
  while (offset + SHORTEST_RECORD <= block.length) {
    const length = block.readUInt32LE(offset) & LENGTH_MASK;
    if (length < SHORTEST_RECORD || offset + length > block.length) break;
    const sequence = block.readBigUInt64LE(offset + 4) & SEQUENCE_MASK;
    if (sequence > lastSequence) lastSequence = sequence;
    offset += length;
  }
  return { isIntact: offset === block.length, lastSequence };
}

/** After two bytes come five varints: messages, bytes, the first sequence number, its time, and the last number. */
function readIndex(folder: string): { messages: bigint; lastSequence: bigint } | undefined {
  const file = join(folder, "msgs", "index.db");
  const index = isPresent(file) ? readFileSync(file) : Buffer.of();
  if (index[0] !== INDEX_MAGIC) return undefined;
  const numbers: bigint[] = [];
  let [number, shift] = [0n, 0n];
  for (const byte of index.subarray(2, 64)) {
    [number, shift] = [number | (BigInt(byte & 0x7f) << shift), shift + 7n];
    if (byte >= 0x80) continue;
    numbers.push(number);
    [number, shift] = [0n, 0n];
  }
  const [messages, , , , lastSequence] = numbers;
  return messages === undefined || lastSequence === undefined ? undefined : { messages, lastSequence };
}

function isJson(text: string): boolean {
  try {
    return Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

/**
 * Finds damage without an inventory. A power cut may tear the last record of the last file, which is harmless because
 * it was never acknowledged. The index distinguishes that from a file that has lost complete records.
 */
export function findDamage(folder: string): DamagedFile[] {
  const blocks = blockFiles(folder).map((file) => ({ file, ...readBlock(readFileSync(file)) }));
  const index = readIndex(folder);
  // A stream that a crash left half made has nothing to lose.
  if (!index?.messages && blocks.every(({ lastSequence }) => lastSequence === 0n)) return [];
  const checks = { "meta.inf": isJson, "meta.sum": (text: string): boolean => /^[0-9a-f]{16}$/.test(text) };
  const found = Object.entries(checks).flatMap(([name, isValid]): DamagedFile[] => {
    const file = join(folder, name);
    if (!isPresent(file)) return [{ file, fault: "is missing" }];
    return isValid(readFileSync(file, "utf8")) ? [] : [{ file, fault: "is damaged" }];
  });
  const torn = blocks.slice(0, -1).filter(({ isIntact }) => !isIntact);
  const last = blocks.at(-1);
  if (index?.messages && blocks.every(({ lastSequence }) => lastSequence < index.lastSequence)) {
    if (!last) return [...found, { file: join(folder, "msgs"), fault: "has lost its .blk files" }];
    torn.push(last);
  }
  return [...found, ...torn.map(({ file }) => ({ file, fault: "is cut short or damaged" }))];
}
