import type { StoredMsg } from "nats";
import { AUDIT_STREAM, type Bus } from "../../../lib/bus/bus.js";
import { readStream } from "../../../lib/bus/read-stream.js";
import { auditSubject } from "../../../lib/bus/subjects.js";
import type {
  AuditData,
  ListAuditRequest,
  ListAuditResponse,
  ReadAuditResponse,
} from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";

const LARGEST_PAGE = 200;
/** A call ends after reading about this many messages, so that a filter that matches nothing cannot keep it running. */
const READS_OF_A_CALL = 4_000;
const READS_OF_A_WINDOW = 500;
const FIRST_WINDOW = 64;
/** The events of an operation that are not about one step or one host. */
const MILESTONES: string[] = ["requested", "planned", "resumed", "ended"];

/** The subjects to read. Steps are left out by subject, since one large operation has tens of thousands. */
function subjectsOf({ cluster, operation, event, withSteps }: ListAuditRequest): string[] {
  const subject = (id: string, name: string): string => auditSubject(cluster || "*", id, name);
  if (event || withSteps) return [subject(operation || "*", event || "*")];
  return [...MILESTONES.map((name) => subject(operation || "*", name)), ...(operation ? [] : [subject("_", "*")])];
}

/** Reads the audit stream from newer to older. JetStream reads only forwards, so this reads one window at a time. */
class BackwardReader {
  private reads = 0;

  /** `end` is the position of the last message that was yielded or passed over, and 0 once no older one is left. */
  constructor(
    private readonly bus: Bus,
    public end: number,
  ) {}

  async *read(subjects: string[], sinceMs: number): AsyncGenerator<StoredMsg> {
    const { first_seq: first, last_seq: last } = (await this.bus.manager.streams.info(AUDIT_STREAM)).state;
    this.end = Math.min(this.end, last + 1);
    for (let width = FIRST_WINDOW; this.end > first; ) {
      const start = Math.max(first, this.end - width);
      const window = await this.readWindow(subjects, start);
      width = window ? width * 2 : Math.ceil((this.end - start) / 8);
      if (!window) continue;
      for (const message of window) {
        // An event is never stored before it happens, so all older messages are too old as well.
        this.end = message.time.getTime() < sinceMs ? 0 : message.seq;
        if (this.end === 0) return;
        yield message;
      }
      this.end = start;
      if (this.reads > READS_OF_A_CALL && this.end > first) return;
    }
    this.end = 0;
  }

  /** Returns the messages from `start` up to `end`, newest first, or undefined if they are too many to hold. */
  private async readWindow(subjects: string[], start: number): Promise<StoredMsg[] | undefined> {
    const found: StoredMsg[] = [];
    for (const subject of subjects) {
      for await (const message of readStream(this.bus, AUDIT_STREAM, subject, {
        afterPosition: Math.max(0, start - 1),
      })) {
        if (message.seq >= this.end) break;
        this.reads += 1;
        if (found.push(message) > READS_OF_A_WINDOW) return undefined;
      }
    }
    return found.sort((a, b) => b.seq - a.seq);
  }
}

/** `visible` checks the cluster, the operation and the time, and passes on the messages that the caller may see. */
export async function listAudit(
  bus: Bus,
  request: ListAuditRequest,
  visible: (messages: AsyncIterable<StoredMsg>) => AsyncIterable<ReadAuditResponse>,
): Promise<ListAuditResponse> {
  const { caller, event, since, pageSize, pageToken } = request;
  if (!/^[a-z-]{0,64}$/.test(event)) {
    const next = "write it as the manual's list of audit events does, such as step-failed";
    throw badInput({ code: "INVALID_NAME", message: `${event} is not an event's name`, next });
  }
  if (!/^\d{0,15}$/.test(pageToken)) {
    const message = "the page token was not issued by this server";
    throw badInput({ code: "INVALID_PAGE_TOKEN", message, next: "start again without one" });
  }
  const reader = new BackwardReader(bus, pageToken ? Number(pageToken) : Number.POSITIVE_INFINITY);
  const events: ReadAuditResponse[] = [];
  for await (const entry of visible(reader.read(subjectsOf(request), since ? Date.parse(since) : 0))) {
    if (caller && (JSON.parse(entry.event) as { data: Partial<AuditData> }).data.caller !== caller) continue;
    // The page ends only when a further event is found, so that the last page is seldom an empty one.
    if (events.length === Math.min(pageSize || LARGEST_PAGE, LARGEST_PAGE))
      return { events, nextPageToken: String(entry.position + 1) };
    events.push(entry);
  }
  return { events, nextPageToken: reader.end > 0 ? String(reader.end) : "" };
}
