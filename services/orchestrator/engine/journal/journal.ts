import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { auditMessage, readAuditData } from "../../../../lib/bus/audit.js";
import { AUDIT_STREAM, type Bus, JOURNAL_STREAM } from "../../../../lib/bus/bus.js";
import { type Outgoing, publishInOrder, publishWithRetries } from "../../../../lib/bus/publish.js";
import { lastMessage, readStream } from "../../../../lib/bus/read-stream.js";
import { auditSubject, journalSubject, progressSubject } from "../../../../lib/bus/subjects.js";
import { journalPageCodec, operationEventCodec, planCodec, transferCodec } from "../../../../lib/contracts/codecs.js";
import type {
  EventType,
  JournalEntry,
  OperationEvent,
  OperationHeader,
  Plan,
  WatchOperationResponse,
} from "../../../../lib/contracts/types.js";
import { FORMAT_VERSION, readable } from "../../../../lib/format-version.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { coalesce } from "../../../../lib/waiting.js";
import { Progress } from "./progress.js";

// A page stays under NATS's limit of 1 MiB even with one more entry of the largest size.
const FULL_PAGE_BYTES: number = 512 * 1024;

export const isOperationId = (id: string): boolean => /^[\w-]{1,64}$/.test(id);

/** A foreign message on a journal's subject is read as a page without entries. */
function decodePage(data: Uint8Array): JournalEntry[] {
  const page = journalPageCodec.tryDecode(data);
  return page?.version ? readable("an operation's journal", page).entries : [];
}

/**
 * One operation's history. Appends are compare-and-set, so an orchestrator that has lost the cluster to another
 * cannot write. Audit events follow the journal, and never run ahead of it.
 */
export class Journal {
  readonly progress: Progress = new Progress();
  /** The events that may not be in the audit stream yet. */
  private readonly events: OperationEvent[] = [];
  private readonly unwritten: JournalEntry[] = [];
  private writing: Promise<void> = Promise.resolve();
  private position = 0;
  /** The last sequence number that an earlier writer audited. */
  private audited: number | undefined;

  private constructor(
    private readonly bus: Bus,
    readonly id: string,
    /** Only the plan's logins ever change. */
    public plan: Plan,
  ) {}

  static async begin(
    bus: Bus,
    id: string,
    plan: Plan,
    { caller, ...first }: Pick<JournalEntry, "header" | "deadlines"> & { caller: string },
  ): Promise<Journal> {
    const journal = new Journal(bus, id, plan);
    await Promise.all([
      journal.append({ type: "EVENT_TYPE_REQUESTED", caller }, first),
      journal.append({ type: "EVENT_TYPE_PLANNED" }),
    ]);
    return journal;
  }

  static async load({ bus, vault, records }: ServiceContext, id: string): Promise<Journal | undefined> {
    if (!isOperationId(id)) return undefined;
    let journal: Journal | undefined;
    for await (const message of readStream(bus, JOURNAL_STREAM, journalSubject(id))) {
      const entries = decodePage(message.data);
      if (!journal && entries.length === 0) continue;
      if (!journal) {
        const planRef = (await records.revisedPlans.get(id))?.reference ?? entries[0]?.header?.planRef ?? "";
        journal = new Journal(bus, id, readable("a plan", await vault.get(planCodec, planRef)));
      }
      for (const entry of entries) journal.remember(entry);
      journal.position = message.seq;
    }
    return journal;
  }

  get header(): OperationHeader {
    return this.progress.header;
  }

  /** Resolves once the event is stored. Once an append has failed, so does every later one. */
  append(fields: Partial<OperationEvent>, more: Partial<JournalEntry> = {}): Promise<void> {
    const sequence = this.progress.sequence + 1;
    const event = operationEventCodec.create({ ...fields, sequence, time: new Date().toISOString() });
    const entry = { header: undefined, outputs: {}, deadlines: {}, overridesCancel: false, ...more, event };
    this.remember(entry);
    this.unwritten.push(entry);
    return this.flush();
  }

  /** Also publishes the audit events that an earlier writer died before publishing. */
  readonly flush: () => Promise<void> = coalesce(() => {
    this.writing = this.writing.then(() => this.writeWaiting());
    return this.writing;
  });

  private remember(entry: JournalEntry): void {
    const slim = { ...entry, event: entry.event && { ...entry.event, log: "" } };
    this.progress.apply(slim);
    if (slim.event) this.events.push(slim.event);
  }

  private async writeWaiting(): Promise<void> {
    const [waiting, events] = [this.unwritten.splice(0), this.events.splice(0)];
    while (waiting.length > 0) await this.writePage(waiting);
    this.audited ??= await lastAuditedSequence(this.bus, this.header.cluster, this.id);
    const due = events.filter(({ sequence }) => sequence > (this.audited ?? 0));
    const messages = due.map((event) => auditMessageOf(this, event));
    await publishInOrder(this.bus, messages);
  }

  /** Removes as many entries from `waiting` as fit in one page, and writes them. */
  private async writePage(waiting: JournalEntry[]): Promise<void> {
    let bytes = 0;
    const overflowAt = waiting.findIndex((entry) => {
      bytes += Buffer.byteLength(JSON.stringify(entry));
      return bytes > FULL_PAGE_BYTES;
    });
    const entries = waiting.splice(0, overflowAt + 1 || waiting.length);
    const page = journalPageCodec.encode({ version: FORMAT_VERSION, entries });
    const options = { msgID: randomUUID(), expect: { lastSubjectSequence: this.position } };
    this.position = (await publishWithRetries(this.bus, journalSubject(this.id), page, options)).seq;
  }
}

const STEP_OUTCOMES: Partial<Record<EventType, string>> = {
  EVENT_TYPE_STEP_SUCCEEDED: "succeeded",
  EVENT_TYPE_STEP_FAILED: "failed",
  EVENT_TYPE_STEP_CANCELLED: "cancelled",
};

const lowerName = (value: string, prefix: string): string =>
  value.replace(prefix, "").toLowerCase().replaceAll("_", "-");

function auditMessageOf(
  { id, header, plan, progress }: { id: string; header: OperationHeader; plan: Plan; progress: Progress },
  event: OperationEvent,
): Outgoing {
  const { type, time, sequence, phase, host, subject, rollback, durationMs, worker, problems } = event;
  const caller = event.caller || progress.request.caller;
  const outcome = type === "EVENT_TYPE_ENDED" ? lowerName(event.state, "OPERATION_STATE_") : STEP_OUTCOMES[type];
  const { cluster, pool, workflow, planDigest } = header;
  const fields = {
    ...{ cluster, pool, operation: id, workflow, sequence, caller },
    ...{ phase, host, subject, rollback, durationMs, worker, problems, outcome },
    ...(type === "EVENT_TYPE_PLANNED" && {
      planDigest,
      imageDigest: plan.imageDigest,
      changes: plan.changes,
      phases: plan.stages.map((stage) => stage.phase),
    }),
  };
  return auditMessage(lowerName(type, "EVENT_TYPE_"), fields, { id: `${id}-${sequence}`, time });
}

/** The sequence number of the operation's last journal event that is in the audit stream. */
async function lastAuditedSequence(bus: Bus, cluster: string, operation: string): Promise<number> {
  const subject = auditSubject(cluster, operation, "*");
  const last = await lastMessage(bus, AUDIT_STREAM, subject);
  let sequence = last ? readAuditData(last.data)?.sequence : 0;
  if (sequence !== undefined) return sequence;
  for await (const { data } of readStream(bus, AUDIT_STREAM, subject)) {
    sequence = readAuditData(data)?.sequence ?? sequence;
  }
  return sequence ?? 0;
}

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
