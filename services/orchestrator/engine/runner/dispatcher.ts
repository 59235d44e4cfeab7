import { randomUUID } from "node:crypto";
import type { Msg, Subscription } from "nats";
import { setAside } from "../../../../lib/bus/audit.js";
import { COMMAND_STREAM, RESULT_STREAM } from "../../../../lib/bus/bus.js";
import { respond } from "../../../../lib/bus/connect-nats.js";
import { isPresent, missingService } from "../../../../lib/bus/presence.js";
import { publishWithRetries } from "../../../../lib/bus/publish.js";
import { isMissingMessage, lastMessage, readStream } from "../../../../lib/bus/read-stream.js";
import { commandSubject, resultSubject, standingSubject } from "../../../../lib/bus/subjects.js";
import * as codecs from "../../../../lib/contracts/codecs.js";
import { isInterruptible, type WorkerService } from "../../../../lib/contracts/phases.js";
import type { Command, Result, Standing, StandingQuery } from "../../../../lib/contracts/types.js";
import { logAsWarning, type ProblemFields, toFailure, transient } from "../../../../lib/errors.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { Windows } from "./windows.js";

const CHECK_EVERY_MS = 2_500;
// Silence is counted in checks and not in seconds, so that a stall of this process is not blamed on a service.
const SILENT_CHECKS = 4;

interface DispatchTerms {
  pool: string;
  operation: string;
  epoch: number;
  /** The dispatcher works until this signal aborts. */
  until: AbortSignal;
  cancelled: AbortSignal;
  /** The dispatcher asks this before it tells any service to continue. */
  isLocked(): Promise<boolean>;
}

interface Pending {
  service: WorkerService;
  command: Omit<Command, "dispatch">;
  position?: number;
  /** The command's result comes after this position in the stream of results. */
  resultsFrom: number;
  /** The number of checks since a service last asked about the command. */
  silentChecks: number;
  /** The latest delivery of the command that a service has asked about. */
  delivery: number;
  settle(result: Result): void;
  abandon(reason: unknown): void;
}

/** Sends one operation's commands to the services, tells them which are still wanted, and returns their results. */
export class Dispatcher {
  readonly windows: Windows;
  private readonly results: ResultReader;
  private readonly pending = new Map<string, Pending>();
  private endedBy: { reason: unknown } | undefined;

  private constructor(
    private readonly context: ServiceContext,
    private readonly terms: DispatchTerms,
  ) {
    this.windows = new Windows(context, terms.pool);
    this.results = new ResultReader(context, resultSubject(terms.pool, terms.operation), (result) =>
      this.pending.get(result.dispatch)?.settle(result),
    );
  }

  static async open(context: ServiceContext, terms: DispatchTerms): Promise<Dispatcher> {
    const { bus } = context;
    const { pool, operation, epoch, until } = terms;
    const dispatcher = new Dispatcher(context, terms);
    const questions = bus.connection.subscribe(standingSubject(pool, operation, epoch), {
      // A service that gets no answer asks again.
      callback: (error, message) =>
        error ??
        dispatcher
          .answer(message)
          .catch(logAsWarning("cannot tell a service whether its step is wanted", { operation })),
    });
    const warn = logAsWarning("cannot check on the steps under way", { operation });
    const timer = setInterval(() => dispatcher.check().catch(warn), CHECK_EVERY_MS).unref();
    const end = (reason: unknown): void => {
      clearInterval(timer);
      questions.unsubscribe();
      dispatcher.results.close();
      dispatcher.endedBy = { reason };
      for (const { abandon } of dispatcher.pending.values()) abandon(reason);
    };
    if (until.aborted) end(until.reason);
    until.addEventListener("abort", () => end(until.reason));
    await dispatcher.results.notePosition();
    return dispatcher;
  }

  send(service: WorkerService, command: Omit<Command, "dispatch">): Promise<Result> {
    if (this.endedBy) return Promise.reject(this.endedBy.reason);
    const dispatch = randomUUID();
    return new Promise<Result>((settle, abandon) => {
      const pending: Pending = {
        service,
        command,
        resultsFrom: this.results.position,
        silentChecks: 0,
        delivery: 0,
        settle,
        abandon,
      };
      this.pending.set(dispatch, pending);
      const subject = commandSubject(service, this.terms.pool, command.phase);
      const payload = codecs.commandCodec.encode({ ...command, dispatch });
      publishWithRetries(this.context.bus, subject, payload, { msgID: dispatch }).then(
        ({ seq }) => Object.assign(pending, { position: seq }),
        abandon,
      );
    }).finally(() => this.pending.delete(dispatch));
  }

  private async answer(message: Msg): Promise<void> {
    const query = codecs.standingQueryCodec.decode(message.data);
    const asked = this.pending.get(query.dispatch);
    if (asked && query.delivery >= asked.delivery) Object.assign(asked, { silentChecks: 0, delivery: query.delivery });
    const isLocked = await this.terms.isLocked();
    respond(message, codecs.standingReplyCodec.encode({ standing: this.standingOf(query, isLocked) }));
  }

  private standingOf({ dispatch, delivery }: StandingQuery, isLocked: boolean): Standing {
    const pending = this.pending.get(dispatch);
    if (!pending || delivery < pending.delivery || this.terms.until.aborted) return "STANDING_WITHDRAWN";
    if (this.terms.cancelled.aborted && isInterruptible(pending.command)) return "STANDING_CANCELLED";
    return isLocked ? "STANDING_WANTED" : "STANDING_UNLOCKED";
  }

  private async check(): Promise<void> {
    const { bus } = this.context;
    const waiting = [...this.pending.values()];
    // With no connection, no result can come any more.
    if (bus.connection.isClosed())
      for (const { abandon } of waiting) abandon(new Error("the connection to NATS is closed"));
    const silent = waiting.filter((each) => ++each.silentChecks % SILENT_CHECKS === 0);
    void this.windows.resize();
    // A service that is working on a command asks about it between any two checks.
    const unheard = waiting.filter(({ silentChecks }) => silentChecks > 1);
    if (unheard.length > 0) await this.results.search(Math.min(...unheard.map(({ resultsFrom }) => resultsFrom)));
    await Promise.all([this.results.notePosition(), ...silent.map((each) => this.giveUpIfStuck(each))]);
  }

  private async giveUpIfStuck(pending: Pending): Promise<void> {
    const { position, settle } = pending;
    const cause = position && (await this.whyStuck(pending, position));
    if (!cause || pending.silentChecks < SILENT_CHECKS) return;
    settle(codecs.resultCodec.create({ failure: toFailure(transient(cause)) }));
    await this.context.bus.manager.streams.deleteMessage(COMMAND_STREAM, position, false);
  }

  private async whyStuck(pending: Pending, position: number): Promise<ProblemFields | undefined> {
    const { service, command, silentChecks } = pending;
    const { bus } = this.context;
    const { pool } = this.terms;
    if (!(await isPresent(bus, service, pool))) return missingService(service, pool);
    if (silentChecks * CHECK_EVERY_MS > command.deadlineSeconds * 1000) {
      const message = `no ${service} service of the pool "${pool}" took the step by its deadline`;
      return { code: "SERVICE_BUSY", message, next: "start more of them, or give them more slots" };
    }
    const stored = bus.manager.streams.getMessage(COMMAND_STREAM, { seq: position });
    const isLost = await stored.then(
      ({ header }) => this.pending.get(header.get("Nats-Msg-Id")) !== pending,
      (error: unknown) => isMissingMessage(error) || Promise.reject(error),
    );
    return isLost
      ? { code: "COMMAND_LOST", message: "NATS lost the step or its result", next: "check NATS" }
      : undefined;
  }
}

function resultIn({ data }: Pick<Msg, "data">): Result | undefined {
  const result = codecs.resultCodec.tryDecode(data);
  return result?.version && result.dispatch ? result : undefined;
}

/** Receives one operation's results by subscription, and searches the stream only for one that it may have missed. */
class ResultReader {
  /** A result of a command that is sent now will be stored after this position. */
  position = 0;
  private searchedTo = 0;
  private readonly listening: Subscription;

  constructor(
    private readonly context: ServiceContext,
    private readonly subject: string,
    private readonly deliver: (result: Result) => void,
  ) {
    const hear = (message: Msg): void => {
      const result = resultIn(message);
      if (result) deliver(result);
      else setAside(context, message).catch(logAsWarning("cannot set a malformed result aside", { subject }));
    };
    this.listening = context.bus.storeConnection.subscribe(subject, {
      callback: (error, message) => error ?? hear(message),
    });
  }

  async notePosition(): Promise<void> {
    this.position = (await lastMessage(this.context.bus, RESULT_STREAM, this.subject))?.seq ?? this.position;
  }

  /** Reads each stored result at most once. */
  async search(from: number): Promise<void> {
    const afterPosition = Math.max(from, this.searchedTo);
    for await (const message of readStream(this.context.bus, RESULT_STREAM, this.subject, { afterPosition })) {
      const result = resultIn(message);
      if (result) this.deliver(result);
      this.searchedTo = Math.max(this.searchedTo, message.seq);
    }
  }

  close(): void {
    this.listening.unsubscribe();
  }
}
