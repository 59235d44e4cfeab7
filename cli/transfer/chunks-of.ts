/** Returns the bytes of a streamed download. `onPiece` sees each message's other fields. */
export async function* chunksOf<Piece extends { chunk: Uint8Array }>(
  pieces: AsyncIterable<Piece>,
  onPiece?: (piece: Piece) => void,
): AsyncGenerator<Uint8Array> {
  for await (const piece of pieces) {
    onPiece?.(piece);
    yield piece.chunk;
  }
}
