import { randomUUID } from "node:crypto";
import { type Bus, COMMAND_STREAM, RESULT_STREAM } from "../../../lib/bus/bus.js";
import { isPresent, missingService } from "../../../lib/bus/presence.js";
import { lastMessage, readStream } from "../../../lib/bus/read-stream.js";
import { commandSubject, resultSubject, type WorkerService } from "../../../lib/bus/subjects.js";
import { commandCodec, resultCodec } from "../../../lib/contracts/codecs.js";
import type { Command, Result } from "../../../lib/contracts/types.js";
import { failed, toFailure } from "../../../lib/errors/slipway-error.js";
import { publishSurely } from "../operations/publish-surely.js";

const PRESENCE_EVERY_MS = 5_000;
// Long enough for a service to be restarted.
const MISSES_ALLOWED = 12;

interface Pending {
  service: WorkerService;
  position?: number;
  settle(result: Result): void;
}

function decodeResult(data: Uint8Array): Result | undefined {
  try {
    return resultCodec.decode(data);
  } catch {
    return undefined;
  }
}

/** Hands one operation's commands to the services, and gives back their results. */
export class Dispatcher {
  private readonly pending = new Map<string, Pending>();
  private readonly misses = new Map<WorkerService, number>();
  private readonly ended = new Set<(reason: unknown) => void>();
  private endedBy: { reason: unknown } | undefined;

  private constructor(
    private readonly bus: Bus,
    private readonly pool: string,
  ) {}

  /** It works until the signal aborts. */
  static async open(bus: Bus, pool: string, operation: string, until: AbortSignal): Promise<Dispatcher> {
    const dispatcher = new Dispatcher(bus, pool);
    const subject = resultSubject(pool, operation);
    const afterPosition = (await lastMessage(bus, RESULT_STREAM, subject))?.seq ?? 0;
    const collect = async (): Promise<unknown> => {
      for await (const { data } of readStream(bus, RESULT_STREAM, subject, { afterPosition, followUntil: until })) {
        const result = decodeResult(data);
        if (result) dispatcher.pending.get(result.dispatch)?.settle(result);
      }
      return until.reason ?? new Error("the connection to NATS was closed");
    };
    const timer = setInterval(() => void dispatcher.checkPresence(), PRESENCE_EVERY_MS).unref();
    const end = (reason: unknown): void => {
      clearInterval(timer);
      dispatcher.endedBy = { reason };
      for (const reject of dispatcher.ended) reject(reason);
    };
    collect().then(end, end);
    return dispatcher;
  }

  send(service: WorkerService, command: Omit<Command, "dispatch">): Promise<Result> {
    if (this.endedBy) return Promise.reject(this.endedBy.reason);
    const dispatch = randomUUID();
    let abandon: (reason: unknown) => void;
    return new Promise<Result>((settle, reject) => {
      const pending: Pending = { service, settle };
      abandon = reject;
      this.pending.set(dispatch, pending);
      this.ended.add(abandon);
      const subject = commandSubject(service, this.pool, command.phase);
      publishSurely(this.bus, subject, commandCodec.encode({ ...command, dispatch }), { msgID: dispatch }).then(
        ({ seq }) => Object.assign(pending, { position: seq }),
        reject,
      );
    }).finally(() => {
      this.pending.delete(dispatch);
      this.ended.delete(abandon);
    });
  }

  private async checkPresence(): Promise<void> {
    for (const service of new Set([...this.pending.values()].map((pending) => pending.service))) {
      const misses = (await isPresent(this.bus, service, this.pool)) ? 0 : (this.misses.get(service) ?? 0) + 1;
      this.misses.set(service, misses);
      if (misses < MISSES_ALLOWED) continue;
      const failure = toFailure(failed(missingService(service, this.pool)));
      for (const { position, settle } of [...this.pending.values()].filter((each) => each.service === service)) {
        // A service that starts later must not run a step that has been given up.
        if (position) await this.bus.manager.streams.deleteMessage(COMMAND_STREAM, position).catch(() => false);
        settle(resultCodec.create({ failure }));
      }
    }
  }
}
