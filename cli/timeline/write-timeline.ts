import { Readable } from "node:stream";
import type { OperationEvent } from "../../lib/contracts/types.js";
import { checkDestination, replaceFile } from "../files/replace-file.js";
import { getOperation } from "../operations/follow-operation.js";
import type { Session } from "../session/session.js";
import { timelineOf } from "./bars.js";
import { renderTimeline } from "./render-timeline.js";

export async function writeTimeline(session: Session, id: string, file: string): Promise<void> {
  await checkDestination(file);
  const operation = await getOperation(session, id);
  const events: OperationEvent[] = [];
  for await (const { event } of session.api.operations.watchOperation({ id, afterSequence: 0, noFollow: true }))
    if (event) events.push({ ...event, log: "" });
  const page = Buffer.from(renderTimeline(operation, timelineOf(events)));
  const sizeBytes = await replaceFile(file, Readable.from([page]), { mode: 0o644 });
  session.output.result({ file, sizeBytes }, [`Saved ${file}.`]);
}
