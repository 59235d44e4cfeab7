import { Readable } from "node:stream";
import { type Bus, JOURNAL_STREAM } from "../../../../lib/bus/bus.js";
import { lastMessage, readStream } from "../../../../lib/bus/read-stream.js";
import { journalSubject, progressSubject } from "../../../../lib/bus/subjects.js";
import { transferCodec } from "../../../../lib/contracts/codecs.js";
import type { OperationEvent, WatchOperationResponse } from "../../../../lib/contracts/types.js";
import { decodePage } from "./journal.js";

const BUFFERED_AT_MOST = 256;

async function* events(bus: Bus, id: string, followUntil: AbortSignal | undefined): AsyncGenerator<OperationEvent> {
  const subject = journalSubject(id);
  const latest = (await lastMessage(bus, JOURNAL_STREAM, subject))?.seq ?? 0;
  for await (const page of readStream(bus, JOURNAL_STREAM, subject, { followUntil })) {
    const found = decodePage(page.data).flatMap(({ event }) => event ?? []);
    yield* found;
    // A resumed operation has earlier end events, so only the latest page can end the stream.
    if (page.seq >= latest && found.at(-1)?.type === "EVENT_TYPE_ENDED") return;
  }
}

/** The journal's events after a sequence number, mixed with the transfers that are reported meanwhile. */
export async function* watchOperation(
  bus: Bus,
  id: string,
  afterSequence: number,
  followUntil: AbortSignal | undefined,
): AsyncGenerator<WatchOperationResponse> {
  const updates = new Readable({ objectMode: true, read: () => undefined });
  const transfers = bus.connection.subscribe(progressSubject("*", id), {
    callback: (error, { data }) => {
      if (error || updates.readableLength > BUFFERED_AT_MOST) return;
      try {
        updates.push({ transfer: transferCodec.decode(data) });
      } catch {
        // An unreadable progress report is dropped, since the next one replaces it.
      }
    },
  });
  const relay = async (): Promise<void> => {
    for await (const event of events(bus, id, followUntil)) {
      if (event.sequence > afterSequence) updates.push({ event });
    }
    transfers.unsubscribe();
    updates.push(null);
  };
  relay().catch((error: Error) => updates.destroy(error));
  try {
    yield* updates;
  } finally {
    transfers.unsubscribe();
  }
}
