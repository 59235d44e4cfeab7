import type { Keyring } from "./keyring.js";

const LENGTH_BYTES = 4;

/** Encrypts a stream piece by piece, each with its length before it. */
export async function* sealFrames(
  keyring: Keyring,
  pool: string,
  pieces: AsyncIterable<Uint8Array>,
): AsyncGenerator<Buffer> {
  for await (const piece of pieces) {
    const sealed = keyring.seal(pool, piece);
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32BE(sealed.length);
    yield Buffer.concat([length, sealed]);
  }
}

/** Gives the pieces back. Whether all of them came is for the reader to check. */
export async function* openFrames(
  keyring: Keyring,
  pool: string,
  frames: AsyncIterable<Uint8Array>,
): AsyncGenerator<Buffer> {
  let unread = Buffer.alloc(0);
  for await (const chunk of frames) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= LENGTH_BYTES) {
      const end = LENGTH_BYTES + unread.readUInt32BE();
      if (unread.length < end) break;
      yield keyring.open(pool, unread.subarray(LENGTH_BYTES, end));
      unread = unread.subarray(end);
    }
  }
}
