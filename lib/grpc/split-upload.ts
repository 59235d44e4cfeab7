import { badInput } from "../errors/slipway-error.js";
/** A streamed request says in its first message what it is for. `content` has the bytes of all of them. */
export async function splitUpload<Piece>(
  pieces: AsyncIterable<Piece>,
  bytesOf: (piece: Piece) => Uint8Array,
): Promise<{ first: Piece; content: AsyncGenerator<Uint8Array> }> {
  const rest = pieces[Symbol.asyncIterator]();
  const first = await rest.next();
  if (first.done)
    throw badInput({ code: "EMPTY_REQUEST", message: "nothing was sent", next: "send at least one message" });
  async function* content(): AsyncGenerator<Uint8Array> {
    for (let piece = first; !piece.done; piece = await rest.next()) yield bytesOf(piece.value);
  }
  return { first: first.value, content: content() };
}
